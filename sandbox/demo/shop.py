"""The application: a shop that saves each receipt in its order's own transaction."""

from sqlalchemy import Engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from ...outbox import Email, Receipt, enqueue
from ..checker import Application


class _Table(DeclarativeBase):
    pass


class Order(_Table):
    __tablename__ = "orders"

    number: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    mailbox: Mapped[str]
    paid: Mapped[bool] = mapped_column(default=False)
    receipt_id: Mapped[str | None]

    @property
    def customer(self) -> str:
        return f"{self.mailbox}{self.number}@mail.example"


class Decline(_Table):
    """A payment that was rolled back, noted afterwards for the checker."""

    __tablename__ = "declines"

    receipt_id: Mapped[str] = mapped_column(primary_key=True)


class Shop:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        _Table.metadata.create_all(engine)

    def place(self, tenant: str = "corner-shop", mailbox: str = "customer") -> Order:
        with Session(self._engine, expire_on_commit=False) as session, session.begin():
            order = Order(tenant=tenant, mailbox=mailbox)
            session.add(order)
        return order

    def pay(self, *orders: Order) -> list[Receipt]:
        """In one transaction."""
        with Session(self._engine) as session, session.begin():
            return [_mark_paid(session, order.number) for order in orders]

    def pay_and_roll_back(self, order: Order) -> Receipt:
        with Session(self._engine) as session:
            receipt = _mark_paid(session, order.number)
            session.rollback()
            session.add(Decline(receipt_id=str(receipt.id)))
            session.commit()
        return receipt

    def records(self) -> Application:
        with Session(self._engine) as session:
            return Application(
                committed=set(
                    map(str, session.scalars(select(Order.receipt_id).where(Order.paid)))
                ),
                rolled_back=set(session.scalars(select(Decline.receipt_id))),
            )


def _mark_paid(session: Session, number: int) -> Receipt:
    order = session.get_one(Order, number)
    order.paid = True
    receipt = enqueue(
        session,
        key=f"ORDER-{number}:receipt",
        tenant=order.tenant,
        email=Email(
            sender="Shop <orders@shop.example>",
            to=[order.customer],
            subject=f"Your receipt for order {number}",
            text=f"Thank you. Order {number} is paid.",
            html=f"<h1>Thank you</h1><p>Order <b>{number}</b> is paid.</p>",
        ),
    )
    order.receipt_id = str(receipt.id)
    return receipt
