"""Data-centre networks (DCNs): the switches that join every GPU to every other, and carry DP.

``base.Dcn`` is what the engines ask of one: where a GPU attaches, which links join the switches, and their rates.
``fattree.FatTree`` is the usual three-tier design, and ``rail.RailOptimized`` gives each GPU of a node its own ToR.

Routing is the same in all of them: a flow takes a shortest surviving path, and a hash of its headers chooses among
equal ones (ECMP). ``routes`` states that rule. The packet lab installs its tables in Linux routers, and ``paths``
follows it for the flow engine with the hash that those routers use, ``ecmp``.
"""
