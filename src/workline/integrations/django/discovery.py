"""Readies the project's app for handling messages. Only a consumer imports it."""

import django
from django.apps import apps
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from workline.integrations.django import connections
from workline.integrations.django.project import app

if not apps.ready:  # A worker that was spawned, and not forked.
    django.setup()
connections.look_after(app)
autodiscover_modules("handlers")
if any("workline" in each["BACKEND"] for each in getattr(settings, "TASKS", {}).values()):
    autodiscover_modules("tasks")
