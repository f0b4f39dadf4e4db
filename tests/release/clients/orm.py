"""Inserts three rows through SQLAlchemy's ORM and prints the keys that it learned."""

import sys

import psycopg2
from sqlalchemy import BigInteger, Column, Text, create_engine, text
from sqlalchemy.orm import Session, declarative_base

Base = declarative_base()


class Order(Base):
    __tablename__ = "orders"
    id = Column(BigInteger, primary_key=True, server_default=text("snowflake_nextval()"))
    item = Column(Text)


engine = create_engine("postgresql+psycopg2://", creator=lambda: psycopg2.connect(sys.argv[1]))
Base.metadata.create_all(engine)
with Session(engine) as session:
    orders = [Order(item=item) for item in "abc"]
    session.add_all(orders)
    session.flush()
    for order in orders:
        print(f"{order.id}|{order.item}")
    session.commit()
