"""The beanstalkd backend: one job for each message. docs/beanstalkd.md has the mapping."""

from workline.drivers.base import Driver
from workline.drivers.beanstalkd.address import Address
from workline.drivers.beanstalkd.driver import BeanstalkdDriver


def open_driver(url: str, namespace: str) -> Driver:
    """Build the driver for a `beanstalkd://host:port` URL."""
    return BeanstalkdDriver(Address(url, namespace))
