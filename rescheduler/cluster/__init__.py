"""What a cluster holds, as compact immutable records. No I/O."""
