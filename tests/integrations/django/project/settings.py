import json
import os

SECRET_KEY = "only for tests"
INSTALLED_APPS = ["workline.integrations.django", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop 100%.db"}}
TASKS = {
    "default": {
        "BACKEND": "workline.integrations.django.tasks.Backend",
        "QUEUES": ["default", "rare"],
    }
}
globals().update(json.loads(os.environ["SETTINGS"]))
