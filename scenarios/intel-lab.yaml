# The 54 motes of the Intel Berkeley lab cluster themselves by a morning's temperature and humidity.
# It needs mote_locs.txt and data.txt.gz in its directory, from
# https://db.csail.mit.edu/labdata/labdata.html
network: {kind: geometric, positions: mote_locs.txt, radius: 10.2}
radio: {loss: 0.1}
data:
  kind: file
  path: data.txt.gz
  names: [date, time, epoch, moteid, temperature, humidity, light, voltage]
  columns: [temperature, humidity]
  start: 2004-03-06 09:00
  end: 2004-03-06 12:00
  reduce: median  # a faulty mote's extreme values would bias a mean
  ragged: skip    # truncated rows
  unknown: skip   # corrupt mote ids
  absent: relay   # motes with no reading that morning
  scale: standard
protocol: {kind: hk, epsilon: 0.8}
