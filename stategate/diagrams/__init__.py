"""Pictures of graphs, as Mermaid or as SVG, with no program to install."""

from stategate.diagrams.graphs import picture_of
from stategate.diagrams.mermaid import to_mermaid
from stategate.diagrams.picture import Link, Node, Picture
from stategate.diagrams.svg import to_svg
