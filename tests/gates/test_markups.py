"""In each sample, a generator shows every word "Shown…", and may drop or rewrite any "gone"."""

import re

import pytest

from gatepress.text import prose

RST = """\
=========
Gone post
=========

:date: 2027-01-01
:last seen: gone
:summary: gone
    and gone

Shown1 :ref:`gone <gone>` Shown2 `gone`:sub: and :py:func:`~gone.gone`, `a gone
link <https://gone.example>`_ Shown3 |gone| Shown4 [#gone]_ [gone2002]_ ``gone
gone`` Shown5.

Shown6
~~~~~~

a. Shown7
b. Shown8

(iv) Shown9

.. only:: latex

   gone

   gone

..
   gone

.. |gone| replace:: other
.. [#gone] gone
.. [gone2002] gone

Shown10 thus::

    gone

======  ======
gone    gone
======  ======
gone    gone
gone    gone

gone    gone
======  ======

Shown11 `anonymous`__

__ gone.html
"""

QUARTO = r"""---
title: gone
---

Shown1 [see gone @gone2020, gone 33; also @gone] Shown2 @gone [gone 4] Shown3 @fig-gone,
[-@gone] `{r} gone` Shown4 {{< var gone >}} [gone]{.content-hidden} Shown5 $gone +
gone$ Shown6.

::: {.callout-note title="gone: gone"}
Shown7

:::: {.content-visible when-format="pdf"}
gone

::: {.callout-tip}
gone
:::

gone
::::

Shown8
:::

::: hidden
gone
:::

```{python}
#| echo: false
gone
```

\newpage
\begin{center}
gone
\end{center}

(@gone) Shown9

ii. Shown10

-----------  -----------
gone         gone
gone         gone

gone         gone
-----------  -----------

---
gone: gone
---

Shown11
"""

MDX = """\
import { Gone } from './gone'

export const gone = [
  'gone',

  'gone',
]

export function Gone2() {
  const gone = 1

  return gone
}

Shown1 {gone.map(a => ({b: {c: {d: {e: 'gone'}}}}))} Shown2 {"{"} Shown3 {/* gone */}

<Chart title='gone > gone' onPick={() => gone} style={{gone: 1}} />

Shown4 `<Open>` and `{` Shown5

<Tabs>
  <Tabs>gone</Tabs>
  gone
</Tabs>

<motion.div>gone</motion.div>

<>Shown6</> <span title='gone > gone'>Shown7</span> :badge[gone]{gone=1}

:::tip[gone]
Shown8
:::

<Figure
  src="gone/"

  alt="gone"
/>

Shown9
"""


@pytest.mark.parametrize(
    ("path", "source"),
    [("a.rst", RST), ("a.qmd", QUARTO), ("a.mdx", MDX)],
    ids=["rst", "qmd", "mdx"],
)
def test_only_what_the_generator_shows_is_demanded(path, source):
    passages = prose.passages(path, source)
    assert [each for each in passages if "gone" in each.lower()] == []
    assert re.findall(r"Shown\d+", " ".join(passages)) == re.findall(r"Shown\d+", source)


@pytest.mark.parametrize("path", ["a.rst", "a.qmd"])
def test_a_lists_own_numbering_is_not_prose(path):
    assert prose.passages(path, "a. First\n\n(iv) Second\n\n#. Third") == [
        "First",
        "Second",
        "Third",
    ]


@pytest.mark.parametrize("top", ["Gone\n====\n", "Gone\n====\n\nGone too\n--------\n"])
def test_a_title_and_a_subtitle_are_left_to_the_theme(top):
    assert prose.passages("a.rst", f"{top}\nText\n\nPart\n~~~~\n")[:2] == ["Text", "Part"]
