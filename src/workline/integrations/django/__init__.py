"""workline in a Django project. Add "workline.integrations.django" to INSTALLED_APPS.

Its `app` is built from the WORKLINE setting. Register handlers on it in each application's
handlers.py, and run them with `manage.py workline worker`.
"""

from workline.integrations.django.project import app, send_on_commit

__all__ = ["app", "send_on_commit"]
