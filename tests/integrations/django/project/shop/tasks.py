import os

import django

from shop.models import Line

if django.VERSION >= (6, 0):
    from django.tasks import task
    from django.tasks.signals import task_finished, task_started

    @task
    def add(a, b):
        Line.objects.create(text=f"add {a}")
        return {"sum": a + b}

    @task(takes_context=True)
    async def greet(context, name):
        await Line.objects.acreate(text=f"greet {name}")
        return [name, context.attempt, context.task_result.id]

    @task
    def fail():
        raise LookupError("no such order")

    @task(takes_context=True, max_attempts=3, backoff=0)
    def flaky(context):
        return 1 / (context.attempt - 1)

    @task(isolate=True)
    def crash():
        os._exit(3)

    def note(signal, task_result, **_):
        event = "started" if signal is task_started else "finished"
        with open("signals", "a") as file:
            print(event, task_result.task.name, task_result.status, file=file)

    task_started.connect(note)
    task_finished.connect(note)
