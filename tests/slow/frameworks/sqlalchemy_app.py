from alembic import context
from sqlalchemy import BigInteger, create_engine, func
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine("postgresql+psycopg:///postgres")


class Base(DeclarativeBase):
    pass


# MODEL


def migrate():
    with engine.begin() as connection:
        context.configure(connection=connection, target_metadata=Base.metadata)
        context.run_migrations()


if __name__ == "__main__":
    orders = [Order(item="one"), *(Order(item=str(n)) for n in range(2000))]
    with Session(engine, expire_on_commit=False) as session:
        for batch in orders[:1], orders[1:]:
            session.add_all(batch)
            session.commit()
    with Session(engine) as session:
        assert session.get(Order, orders[77].id).item == orders[77].item
    for order in orders:
        print(order.id, order.item)
