"""One module for each thing that an operator asks for. Only this layer joins agents, decisions and the store."""
