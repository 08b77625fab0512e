"""A backend for `django.tasks`, which came with Django 6.

TASKS = {"default": {"BACKEND": "workline.integrations.django.tasks.Backend"}}
"""

from workline.integrations.django.tasks.backend import Backend

__all__ = ["Backend"]
