"""A shop that tells its customers about their orders, by webhook.

    pip install fastapi uvicorn httpx 'sqlalchemy[asyncio]' aiosqlite
    uvicorn fastapi_shop:api
    workline worker fastapi_shop:app

An order and its webhook are committed together. Each customer's webhooks arrive in order, so one
whose server is down holds up nobody else. They go to $WEBHOOK_URL, with {customer} filled in.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Annotated

import httpx
from fastapi import Depends, FastAPI, HTTPException
from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from workline import App, Context, Message, Reject

WEBHOOK_URL = os.environ.get("WEBHOOK_URL", "http://127.0.0.1:8000/demo/{customer}")

# One database holds both the orders and the queues.
engine = create_async_engine("sqlite+aiosqlite:///shop.db")
app = App("sqlite:///shop.db")


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[int]
    item: Mapped[str]


class Webhook(Message, queue="webhooks", ordered_by="customer", keep_result=timedelta(days=1)):
    customer: int
    order_id: int


@app.lifespan
async def http_client() -> AsyncIterator[httpx.AsyncClient]:
    async with httpx.AsyncClient(timeout=10) as client:
        yield client


@app.handler
async def deliver(msg: Webhook, ctx: Context[httpx.AsyncClient]) -> None:
    response = await ctx.state.post(
        WEBHOOK_URL.format(customer=msg.customer),
        json={"event": "order.placed", "order_id": msg.order_id},
        headers={"Idempotency-Key": ctx.id},  # A retry has the same id.
    )
    if response.status_code == httpx.codes.GONE:
        raise Reject("The customer has removed this webhook.")
    response.raise_for_status()


@asynccontextmanager
async def tables(_: FastAPI) -> AsyncIterator[None]:
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    yield
    await engine.dispose()


async def transaction() -> AsyncIterator[AsyncSession]:
    async with AsyncSession(engine) as session, session.begin():
        yield session


# With this scope, the commit comes before the response.
Transaction = Annotated[AsyncSession, Depends(transaction, scope="function")]
api = FastAPI(lifespan=tables)


class NewOrder(BaseModel):
    customer: int
    item: str


@api.post("/orders", status_code=201)
async def place_order(new: NewOrder, session: Transaction) -> dict[str, int | str]:
    session.add(order := Order(customer=new.customer, item=new.item))
    await session.flush()
    webhook = await app.asend(Webhook(order.customer, order.id), connection=session)
    return {"order_id": order.id, "webhook": webhook}


@api.get("/webhooks/{id}")
async def webhook_status(id: str) -> dict[str, int | str]:
    status = await app.astatus(id) if id.isalnum() else None
    if status is None or status.name != "Webhook":
        raise HTTPException(404, "There is no such webhook.")
    return {"state": status.state, "attempt": status.attempt}


@api.post("/demo/{customer}")
async def stand_in_for_a_customer(customer: int, event: dict[str, int | str]) -> None:
    print(f"Customer {customer} was told {event}")
