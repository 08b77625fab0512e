from django.db import models

from workline.integrations.django import app

#: Made while Django starts, and so before any test environment.
early_queue = app.queue("default")


class Line(models.Model):
    text = models.TextField()


def lines():
    return list(Line.objects.order_by("id").values_list("text", flat=True))
