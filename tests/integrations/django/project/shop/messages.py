from workline import Message


class Write(Message):
    text: str


class WriteAsync(Write): ...


class WriteApart(Write): ...
