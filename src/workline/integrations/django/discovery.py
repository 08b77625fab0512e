"""Readies the project's app for handling messages. Only a consumer imports it."""

import django
from django.apps import apps
from django.utils.module_loading import autodiscover_modules

from workline.integrations.django import connections
from workline.integrations.django.project import app

if not apps.ready:  # A worker that was spawned, and not forked.
    django.setup()
connections.look_after(app)
autodiscover_modules("handlers")
if django.VERSION >= (6, 0):
    from django.tasks import task_backends

    from workline.integrations.django.tasks import Backend

    if _ours := [backend for backend in task_backends.all() if isinstance(backend, Backend)]:
        # A task can reach any of them by `using(queue_name=)`.
        app.more_queues += sorted({queue for backend in _ours for queue in backend.queues})
        autodiscover_modules("tasks")
