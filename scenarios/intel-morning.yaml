# The motes of the Intel Berkeley lab cluster themselves every 10 minutes, as a morning warms the lab.
# It needs mote_locs.txt and data.txt.gz in its directory, from
# https://db.csail.mit.edu/labdata/labdata.html
network: {kind: geometric, positions: mote_locs.txt, radius: 10.2}
radio: {loss: 0.1}
data:
  kind: file
  path: data.txt.gz
  names: [date, time, epoch, moteid, temperature, humidity, light, voltage]
  columns: [temperature, humidity]
  replay: true
  start: 2004-03-06 09:10
  end: 2004-03-06 12:00
  ragged: skip    # truncated rows
  unknown: skip   # corrupt mote ids
  absent: relay   # motes that have no reading yet
  scale: standard
protocol: {kind: hk, epsilon: 0.5, period_s: 600, duration_s: 10200}
