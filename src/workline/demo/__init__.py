"""The busy shop that `workline demo` plays, on a real queue with real workers."""
