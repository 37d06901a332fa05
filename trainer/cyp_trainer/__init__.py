"""From click logs to a model: reading, fitting, rivals, evaluation and the simulator."""
