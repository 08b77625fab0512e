#!lua flags=allow-oom
-- Keep or remove a note.
--#include notes

local kind, name, value, keep = request()
write_note(kind, name, blob(value), keep)
tidy_notes()
flush_all()
