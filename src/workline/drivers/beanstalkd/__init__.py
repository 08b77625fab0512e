"""The beanstalkd backend: one job for each message. docs/beanstalkd.md has the mapping."""

from workline.drivers.base import Driver
from workline.drivers.beanstalkd.driver import BeanstalkdDriver
from workline.drivers.beanstalkd.layout import Layout


def open_driver(url: str, namespace: str) -> Driver:
    """Build the driver for a `beanstalkd://host:port` URL."""
    return BeanstalkdDriver(Layout(url, namespace))
