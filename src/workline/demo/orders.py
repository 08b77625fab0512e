"""What the shop and its workers both know."""

from workline.message import Message

#: The receipts that one worker sends in a minute of the shop's time.
RECEIPTS_A_MINUTE = 20
#: The file in the demo's folder where each receipt leaves its order's number.
OUTBOX = "receipts.txt"
#: The variable that tells workers how much faster the shop's time runs.
SPEED = "WORKLINE_DEMO_SPEED"


class SendReceipt(Message, queue="email"):
    """An order needs its receipt."""

    order_id: int
    email: str
