"""A beanstalkd server."""

from tests.support.servers.base import HOST, Server


class BeanstalkdServer(Server):
    """beanstalkd, with extra arguments. With `durable` it syncs every write to its log.

    Unless the arguments have a `-z` of their own, a job holds the largest message there can be.
    """

    programs = ("beanstalkd",)
    scheme = "beanstalkd"
    greeting = "bind"

    def __init__(self, *arguments, durable=False):
        super().__init__()
        self._arguments = [*(["-b", self.folder, "-f0"] if durable else []), *arguments]

    def arguments(self):
        return ["-V", "-l", HOST, "-p", self.port, "-z", 2**20 + 2**16, *self._arguments]
