"""The statements of random programs, as the templates that `generator` fills in."""

# For each family: what it needs to be set up, what it adds to the result, and its statements.
FAMILIES = {
    "plain": ("", "", "@s = $s | @v = np.sin($v) | @v = $v + $b | @M = np.tanh($M) | @s += np.sin($s)"),
    "elements": ("", "", """@v[$i] = $s | @v[$i] += $s | @v[$i] *= np.cos($s) | @M[-1, $i] = $s
        @M[0][$i] -= $s | @v1[0], @v1[-1] = @v1[-1], @v1[0] | @v1[$i] = @v1[$i] * np.sin(@v1[$i])"""),
    "slices": ("", "", """@v[:] = $b | @v[1:] = $v[:-1] | @v1[1:] += @v1[:-1] | @v[::2] = $s | @M[0] = $b
        @M[:, $i] = $s | @M[:, 1:] *= np.cos($v[1:]) | @v1[:] = @v1[::-1] | @M[...] = $b | @v[:1] = y[:1]
        @v1[1:-1] = 0.5 * (@v1[2:] + @v1[:-2]) | @M1[0] = @M1[-1] | @M[:, :1] -= $s"""),
    "fancy": ("", "", """@v[order] = $b | @v[repeats] = $b | @v[repeats] += $b | @v1[@v1 > 0.15] = $s
        @v1[@v1 < 0.16] *= np.cos($s) | mask = $v > 0.17; @v[mask] = $v[mask] | @M[:, order] = $M
        @s = np.sum($v[$v > 0.18]) | np.add.at(@v, repeats, np.sin($v)) | @v[[0, -1]] = $s"""),
    "augmented": ("", "", """@v += $b | @v -= $b | @v *= np.cos($b) | @v /= 2 + $b ** 2 | @M += $b
        @M *= np.sin($M) | @v1 += @v1 | @v1 *= np.tanh(@v1) | @s *= np.cos($s) | @v.fill($s)
        np.multiply($v, np.cos($b), out=@v) | np.sin(@v1, out=@v1)"""),
    "swaps": ("", "", """u, v = v, u | p, q = q, p | u, v = v, np.sin(u) + v | p, q, s = q, s, p
        x, u, v = u, v, x | A, B = B, A | old = p; p = $s; q = old | u[:] = np.sin(v); u, v = v, u
        old = u; u = np.sin($v); v = old"""),
    "aliases": ("", "", """@v = @v | @v = $v | @v = @v[::-1] | @v = @M[0] | @v = @v if $c else @v
        @v = same(@v) | @v = either(@v, @v, $s) | @M = @M[::-1] | @v = np.asarray(@v) | @s = @s"""),
    "views": ("", "", """view = @v[1:]; view *= np.cos($s) | row = @M[0]; row[$i] = $s; @s = row.sum()
        view = @v1[::-1]; @v1[$i] = $s; @v = view * 0.9 | view = @M.T; view[$i] += $s
        for row in @M:;     row += np.sin($b) | view = @v.reshape(1, -1); view[0, $i] = $s
        old = @v1.copy(); @v1[$i] = $s; @v = old * np.cos(@v1)"""),
    "lengths": ("w = y * 0.8", "np.mean(w)", "w = $w | w = np.sin($w) | w = w[1:] if len(w) > 1 else w"),
    "ranks": ("r = s * 0.8", "np.mean(r)", "r = $r | r = np.sin(r) + $b | r = r * np.cos($r)"),
    "complex": ("", "np.mean(z.imag * z.real)", """z = $z | z = $z | @v = $z.real * 0.9 | z[$i] = $s
        @v = np.abs($z + 5) - 5 | z *= np.exp(1j * $b) | z += $b | @s = $z.mean().imag | z[1:] = $z[:-1]"""),
    "numbers": ("xs = [s, 0.3]", "sum(xs) / len(xs)", """xs.append($s) | xs.append(np.sin(xs[-1]) * $s)
        @s = xs[-1] | xs[0] = $s | xs[-1] += $s | if len(xs) > 1:;     @s = xs.pop() | @s = xs[k % len(xs)]
        @s = np.mean(np.array(xs) ** 2) | xs = [np.sin(e) * p for e in xs] | xs = xs + [$s]
        @v = np.array([np.sin(e * q) for e in $v]) | @s = sum(a * np.cos(b) for a, b in zip($v, $v))"""),
    "history": ("vs = [x * 0.5]", "np.mean(np.stack(vs))", """vs.append(np.sin($v)) | vs.append(@v.copy())
        vs.append(vs[-1] * np.cos($b)) | @v = vs[-1] + vs[0] | vs[0] = $v * 0.9 | vs.append(@v)
        if len(vs) > 1:;     @v = vs.pop() * 0.9 | @v = sum(vs) / len(vs) | @s = vs[k % len(vs)][$i]"""),
    "tuples": ("pair = (x * 0.4, s)", "pair[1] * pair[0][0]", """pair = ($v * 0.9, $s) | @v, @s = pair
        pair = (np.sin(pair[0]), pair[1] + $s) | @v = pair[0] * np.cos(pair[1]) | u, v = both($v, $v)
        pair[0][$i] = $s | p, q = both($s, $s)"""),
    "dicts": ("d = {'u': x * 0.6, 'e': s}", "d['e'] * d['u'][-1]", """d['e'] = $s | d['u'] = np.sin($v)
        d['u'] += $b | d['e'] += $s | @v = d['u'] * np.cos(d['e']) | d['u'][$i] = $s | @s = d.get('e')
        d = {key: np.sin(item) for key, item in d.items()} | d['u'], u = u, d['u']"""),
    "objects": ("o = State(x * 0.7, s)", "o.energy", """@s = o.step($s) | o.step($b) | o.e = $s
        o.u[$i] = $s | o.u += $b | @v = o.u * o.energy | o = State(np.sin($v), o.e) | o.u, v = v, o.u"""),
    "closures": (
        "def scaled(a):;     return a * np.cos(p) + u[0]; def bump(h):;     nonlocal q;     q = np.sin(q + h)"
        ";     return q; def write(i, h):;     v[i] = np.sin(h)",
        "",
        """@v = scaled($v) | @s = scaled($s) | bump($s) | @s = q + bump($s) * q | write($i, $s)
        @v = (lambda a, h=$s: np.sin(a * h))($v)""",
    ),
    "helpers": ("", "", """damp(@v, $b) | @v1 = damp(@v1, $s) | @s = poke(@v, $i, $s) | damp(@M[0], $s)
        @s = first_above($v, $s) | @v = either($v, $v, $s) * 0.9 | @s = @v1[0] * poke(@v1, 0, $s) + @v1[0]
        @v = np.sin(@v1) + damp(@v1, $s) | @s = damp($s, $s) | damp(@v[1:], $s)"""),
    "indices": ("j, keep = 0, x > 0", "u[j]", """j = (j + 1) % n | j = int(np.argmax($v + TABLE[:n]))
        @v[j] = $s | @s = @v[j] * $s | order[0], order[-1] = order[-1], order[0] | repeats[$i] = j
        keep[$i] = $c | keep = ~keep | @v[keep] = $s | @v = np.where(keep, $v, $b) | @v = $v[repeats] * @v
        @s = np.sum($v[:j] ** 2) | @v[j:] = $v[: n - j] | @s = np.tanh($v[j:] @ $v[j:]) | j = ($i) % n
        keep &= $v < 0.19 | @v = $v[order] * keep | repeats += 1; repeats %= n"""),
    "constants": ("c, h = np.linspace(0.1, 0.9, n), 0.4", "c[0] * h", """c[$i] = 0.3 * k | c *= 0.9
        c += h | @v = $v * c | @s = $s * c[$i] | h = h * 0.8 | @s = $s * h | c = np.cos(c) | c[:] = c[::-1]
        @v *= c | c[$i] = $s | y *= 0.9 | y[0] = h | @v = $v * y | @s = np.tanh(c @ $v)"""),
    "reshapes": ("w = A.flatten()", "np.mean(w * w)", """w = $M.ravel() * 0.9 | w = np.zeros_like($w) + $s
        w[0] = $s | w[1:] *= $w[0] | w = np.tile($w[:2], 2) | w = np.stack([$v, $v]).reshape(-1) * 0.9
        @M = $M.T.reshape(A.shape) * 0.9 | flat = @M.ravel(); flat[0] = $s | w = np.sort($w + 0.0)
        flat = (@M * 0.9).reshape(-1); flat[-1] = $s; w = flat | w += np.sin(w) | w = np.diff($w, append=0.2)
        @s = np.sum(np.squeeze($M) ** 2) / A.size | w = np.array([np.sin(e) for e in w if e > 0.1] + [p])
        w = $v[$v > 0.1]; w = np.append(w, $s) | w = w[:1] * $v | @v = $v * w[:1]"""),
    "unbound": ("", "", """if k > 1:;     late = $v * 0.9; @s = $s; if k > 1:;     @v = late + $b
        for t in range(k):;     last = np.sin($v) * t; if k:;     @v = last * 0.9
        best = None; for e in $v * 0.9:;     if best is None or e > best + 0.01:;         best = e; @s = best
        for i in range(n):;     if @v[i] > 0.2:;         break; @v[i] = $s | @s = (tmp := $s) * np.cos(tmp)"""),
    "rows": ("rows = [x * 0.3, np.sin(x)]", "rows[0] @ rows[-1]", """rows[0][$i] = $s | rows[-1] += $b
        rows[k % 2] = np.sin($v) | rows.reverse() | rows[0], rows[1] = rows[1], rows[0] | @v = rows[0] * 0.9
        for each in rows:;     each *= np.cos($s) | rows = [np.sin(each) + $b for each in rows]
        rows = [rows[1], $v * 0.9] | rows = [$v * 0.9] * 2 | rows.append(np.sin($v)); rows.pop(0)"""),
    "cells": ("cell = np.array(s * 0.5)", "cell * 0.5", """cell += $s | cell[...] = $s | @s = cell * $s
        cell *= np.cos(cell) | @s = cell[()] | @v = $v * np.cos(cell) | @s = cell.item()"""),
    "levels": ("g = np.sin(TABLE[:8] * s + x[np.arange(8) % n])", "g @ TABLE[8:]", """
        g[:] = g.reshape($l, -1).T.ravel() * TABLE[:8] | g[:] = np.cumsum(g.reshape($l, -1), axis=1).ravel() * 0.3
        g = np.sin(g.reshape(-1, $l)[::-1] * $s).ravel()
        size = $l; g[:] = (np.eye(size)[::-1] @ g.reshape(size, -1)).ravel()
        half = g.reshape($l, 2, -1); g = np.stack([half[:, 0] + half[:, 1], np.sin(half[:, 0] - half[:, 1])], 1).ravel()
        @s = np.mean(np.sin(g.reshape($l, -1).sum(axis=0))) | g[::$l] *= np.cos($s) | g[:$l] = $s
        @s = np.mean(np.sin(np.ones(($l, 1)) * g)) | @s = np.mean(np.pad(g, $l) ** 2) | g = np.roll(g, $l) * np.cos($s)
        @v = np.sin(np.zeros(($l, n)) + $b).mean(axis=0) | @s = np.mean(np.diff(g, $l) ** 2) / 99
        @v = np.tanh(np.sum(np.sin($M), axis=$j % 2).mean() + $v) | @s = np.mean(np.convolve(g, g[:$l])) / 4"""),
    "empties": ("part = x[1:] * 0.9", "np.sum(np.sin(part))", """part = $o * 0.9 | @s = np.tanh(np.sum($o))
        part = np.sin(part[1:]) | part = np.concatenate([part[:2], $o]) | part *= np.cos($s) | part[:1] = $s
        @s = np.tanh(part @ part) | @s = np.prod(np.cos($o)) | @v[:$j] = $s | @v[$j:] *= np.cos($s)
        @v = np.sin($o[:, None] * $v).sum(axis=0) | @v = np.tanh($M[:$j].sum(axis=0)) | part = part[:1] * part
        for e in $o * 0.9:;     p = np.sin(p + e) | @v[order[:$j]] += $s | @v = $v + np.sum(part[:1] * y[:1])
        size = $j; @M = np.tanh($M[:, :size] @ np.sin($v[:size, None] * $v)) | @v = $v * np.cos($v[:1 if $c else n])
        @v = np.tanh($v + np.sum([np.sin($v) for _ in range($j)], axis=0))
        @s = np.sum(np.array([np.sin($v * e) for e in $o])) / 9"""),
    "dtypes": ("mixed, count = np.arange(n), 1", "np.mean(np.sin(mixed * 0.5)) * count", """mixed = $a
        mixed = mixed * np.cos($s) | mixed = $a if $c else mixed | @v = $v * np.cos(mixed * 1.0)
        mixed = mixed + $a * 1 | count = $s if $c else 2 | count = count * 0.5 | @s = $s * 2 ** (1 - $j)
        @v = $v.astype(np.float32) * np.ones(n) | mixed = np.zeros_like(mixed) + $b | mixed = np.full_like(mixed, $s)
        mixed = (3 * $v).astype(mixed.dtype) | mixed = np.zeros(n, mixed.dtype); mixed[$i] = 3 * $s
        @v = np.real($z if $c else $v) * 0.9 | @v = np.abs(($z if $c else $v) * $v + 5) - 5 | @v += mixed * 0.1
        @v[:] = mixed | @s = np.mean(np.array([count, mixed[0], $s]))
        mixed = np.array([mixed[0], *mixed[1:] * $s])"""),
    "strides": ("", "", """@v = @v[::1 if $c else -1] | @M = np.asfortranarray($M) * 0.9 | @M = $M.T.copy().T
        @v = np.repeat($v, 2)[::2] | @v = np.broadcast_to($s, (n,)) * 0.9 | @v[::$l] = $s | @v[::-$l] *= np.cos($s)
        @M = (@M if $c else np.asfortranarray(@M)) * 0.9 | flat = @M.reshape(-1); flat[-1] = $s
        flat = @M.T.ravel(); flat[0] += $s | @v = np.sin($M.T.ravel()[:n]) | @v = np.ascontiguousarray(@v[::-1])
        view = @v[$j % 2::$l]; view += $s | @s = np.mean($M[::$l, ::-1] ** 2) | @M1[:, ::-1] = @M1 * 0.9
        @v = np.diagonal(np.outer($v, np.cos($v))) * 0.9 | @v = np.ravel($M, order='F')[-n:] * 0.9"""),
    "sharing": ("other = x * 0.3", "other @ TABLE[:n]", """other = @v | other = @v if $c else @v.copy()
        other = np.sin($v) if $c else other | other[$i] = $s | other *= np.cos($b) | @v = other * 0.9
        other = @M[$j % len(A)] | other = (u, v, x)[$j % 3] | other, u = u, other | other = other[::-1]
        other = np.asarray(@v, np.float64) | @v[:] = other[::-1] | @v += other | other = @v.astype(float, copy=False)
        other = np.diff(@v, 0) | other = @v.real | other = +@v | size = $j % n; @v1[size:] += @v1[: n - size]"""),
    "ties": ("", "", """@s = max($s, $s) | @s = min($s, 0.0) | @v = np.maximum($v, $b) | @v = np.abs($v) | @s = abs($s)
        @v = np.where($v > 0, $v, 0.0) | @v = np.clip($v, -0.5, 0.5) | @s = np.min($v) | @v = np.sort($v)
        @v = $M.max(axis=0) | @s = np.prod($v) | @v = np.cumprod(np.sin($v)) | @v = $v * ($v != 0) | @v[$i] = 0.0
        @s = $s if $s >= 0 else $s | @v = @v1 - @v1 | @v = np.abs($v) ** 2 | @v1[@v1 == 0] = $s | @v = $v ** $j
        @s = @v1[np.argmax(@v1)] | if @s1 != 0:;     p = p + @s1 * np.cos(q)"""),
}  # fmt: skip

VARYING = ("levels", "empties", "dtypes", "strides", "sharing", "ties")
"""The families in which what a pass might take as settled changes. They are chosen three times as often."""
