from django.db import models


class Line(models.Model):
    text = models.TextField()


def lines():
    return list(Line.objects.order_by("id").values_list("text", flat=True))
