from django.core.management import call_command
from django.db import connection
from django.test import SimpleTestCase, TestCase

from shop.messages import Write
from shop.models import early_queue, lines
from workline.integrations.django import app
from workline.integrations.testing import Box


class WithNoDatabase(SimpleTestCase):
    def test_with_no_box(self):
        early_queue.put("stray")
        app.send(Write("stray"))
        call_command("workline", "send", "default", "1")


class Sending(TestCase):
    def test_with_no_box(self):
        app.send(Write("stray"), connection=connection)
        app.send(Write("stray"))

    def test_in_a_box(self):
        box = self.enterContext(Box(app))
        app.send(Write("boxed"), connection=connection)
        box.drain()
        self.assertEqual(lines(), ["boxed"])
