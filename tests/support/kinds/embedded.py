from tests.support.backends import Kind

KINDS = [
    Kind("memory", "memory://", shared=False),
    Kind("sqlite", "sqlite:///{folder}/workline.db"),
]
