from pathlib import Path

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import create_engine

with create_engine("postgresql+psycopg:///postgres").begin() as connection:
    op = Operations(MigrationContext.configure(connection))
    # UPGRADE
