def outline(functions): return []
