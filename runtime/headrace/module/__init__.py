"""What capture and the appliers share as processes: supervision, state, connections and ports."""
