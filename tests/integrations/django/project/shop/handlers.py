from asgiref.sync import sync_to_async
from django.db import connection

from shop.messages import Write, WriteApart, WriteAsync
from shop.models import Line
from workline.integrations.django import app


def write(text):
    if text == "break":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    if text == "pid":
        connection.ensure_connection()
        text = str(connection.connection.info.backend_pid)
    Line.objects.create(text=text)


@app.handler(max_attempts=1)
def plain(msg: Write):
    write(msg.text)


@app.handler(max_attempts=1)
async def awaited(msg: WriteAsync):
    await sync_to_async(write)(msg.text)


@app.handler(max_attempts=1, isolate=True)
def apart(msg: WriteApart):
    write(msg.text)
