"""A shop takes orders faster than its mail service sends receipts. The queue holds the rest.

python shop.py 50            # take 50 orders
workline worker shop:app     # send their receipts, 20 a minute on any number of workers
workline status              # watch the backlog drain
"""

import sys

from workline import App, Message

app = App()
app.queue("email", rate="20/minute")


class SendReceipt(Message, queue="email"):
    order_id: int
    email: str


@app.handler
def send_receipt(msg: SendReceipt) -> None:
    print(f"Sent the receipt for order {msg.order_id} to {msg.email}", flush=True)


if __name__ == "__main__":
    orders = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    for order_id in range(1, orders + 1):
        app.send(SendReceipt(order_id, f"customer{order_id}@example.com"))
    print(f"Took {orders} orders.")
