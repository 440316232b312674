"""The nightly job for Airflow 3. Its workers need daskmeans and daskmeans-nightly on their PATH."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "daskmeans_nightly",
    schedule="15 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,  # every run writes the same model
) as dag:
    BashOperator(
        task_id="label_customers",
        bash_command="daskmeans-nightly customers.csv --keep customer_id",
        cwd="/data",
        retries=1,  # safe, because a failed job leaves its outputs as they were
    )
