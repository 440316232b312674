# From the top of the checkout: docker build -f deploy/docker/Dockerfile -t daskmeans .
FROM python:3.13-slim

COPY . /src
# Bokeh draws the scheduler's dashboard.
RUN pip install --no-cache-dir "/src[plot,delta,netcdf,excel,s3]" bokeh \
    && install /src/deploy/daskmeans-nightly /usr/local/bin/ \
    && useradd --uid 1000 --create-home daskmeans \
    && install -d -o daskmeans /data /var/cache/daskmeans

USER 1000
WORKDIR /data

# Kernels are cached for the CPU that builds the image. On another kind they are compiled on first
# use, so the cache stays writable, also for a container that is given another user id.
ENV NUMBA_CACHE_DIR=/var/cache/daskmeans
RUN python /src/deploy/docker/warm_up.py && chmod -R a+rwX /var/cache/daskmeans

CMD ["daskmeans", "--help"]
