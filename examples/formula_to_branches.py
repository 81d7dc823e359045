"""From a formula to its branches: two coupled cubics turn out to be two univariate functions."""

import sympy

import decoupled_narx as dn

a, b = sympy.symbols("a b")
p, q = -2 * a - 2 * b, 3 * a - b
hidden = sympy.Matrix([[1, 2], [-3, -1]]) @ sympy.Matrix([2 * p**2 - 3 * p + 1, q**3 - q])
formulas = [sympy.expand(entry) for entry in hidden]
print("The coupled map:", *formulas, sep="\n  ", end="\n\n")

result = dn.decouple(formulas)
print(result, end="\n\n")

for rank, error in result.curve.items():
    print(f"Relative error at rank {rank}: {error:.1e}")

found = result.function.to_sympy([a, b])
print(
    "\nThe branches minus the formulas:",
    [sympy.expand(g - f) for g, f in zip(found, formulas, strict=True)],
)

# A map that is not a polynomial takes spline branches.
print()
print(dn.decouple(sympy.sin(2 * a + b) + sympy.exp(a - b), basis="spline"))
