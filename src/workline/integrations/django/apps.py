"""The Django application, which is installed for the sake of its command."""

from django.apps import AppConfig


class WorklineConfig(AppConfig):
    """Labelled after workline, and not after the last part of its path."""

    name = "workline.integrations.django"
    label = "workline"
