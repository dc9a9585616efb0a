from gatepress.cli.main import gatepress

gatepress()
