"""The app that the demo's workers run, in the demo's folder."""

import os
import time

from workline.app import App
from workline.demo.orders import OUTBOX, RECEIPTS_A_MINUTE, SPEED, SendReceipt

app = App()


@app.handler
def send_receipt(msg: SendReceipt) -> None:
    """Take as long as the mail service would, and note the receipt."""
    time.sleep(60 / RECEIPTS_A_MINUTE / float(os.environ[SPEED]))
    with open(OUTBOX, "a", encoding="ascii") as outbox:
        outbox.write(f"{msg.order_id}\n")
