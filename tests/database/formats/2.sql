-- A log of format version 2, with every field that it adds.
PRAGMA application_id = 1415007303;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE records (
  id INTEGER PRIMARY KEY,
  workload INTEGER NOT NULL REFERENCES workloads,
  schedule TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  date TEXT NOT NULL,
  tool TEXT NOT NULL,
  generator INTEGER NOT NULL,
  failure TEXT,
  cause TEXT,
  samples TEXT NOT NULL,
  relative_time REAL,
  predicted_time REAL,
  UNIQUE (workload, date, fingerprint),
  CHECK ((failure IS NULL) = (relative_time IS NOT NULL))
) STRICT;
INSERT INTO "records" VALUES(1,1,'{"form":"systolic","decisions":{"banks.apart":1,"buffers.input":1,"keep.input":3,"keep.weights":1,"order.outputs":23,"order.reduction":1,"short_first":1,"tight":1,"tile.columns":23,"tile.inputs":42,"tile.kernel_columns":3,"tile.kernel_rows":3,"tile.outputs":32,"tile.rows":3,"width.input":4,"width.weights":4}}','198e2d383a148a15','2026-12-31T13:52:30.261990Z','0.1.0',3,NULL,NULL,'[47158]',0.69567911251419889,NULL);
INSERT INTO "records" VALUES(2,2,'{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":6,"tile.vectors":2,"unroll":2}}','e3cf5da3196de691','2026-12-25T15:18:02.215148Z','0.1.0',1,NULL,NULL,'[1933,1933,1943,1943,1943,1943,1953]',1.0,NULL);
INSERT INTO "records" VALUES(3,3,'{"form":"winograd","decisions":{"order.items":1,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":6,"tile.vectors":2,"unroll":2,"winograd.tile":5}}','14a28e58e4e38cd1','2026-12-25T15:18:02.198818Z','0.1.0',1,NULL,NULL,'[2534,2724,3385,3645,3855,4186,4396]',1.0,NULL);
CREATE TABLE selections (
  id INTEGER PRIMARY KEY,
  target INTEGER NOT NULL REFERENCES targets,
  structure TEXT NOT NULL,
  sizes TEXT NOT NULL,
  model TEXT NOT NULL,
  layout_policy TEXT NOT NULL,
  choices TEXT NOT NULL,
  default_nanoseconds INTEGER NOT NULL,
  tuned_nanoseconds INTEGER NOT NULL,
  date TEXT NOT NULL,
  tool TEXT NOT NULL,
  generator INTEGER NOT NULL, rewrites TEXT NOT NULL DEFAULT '[]',
  UNIQUE (structure, sizes, target, date)
) STRICT;
INSERT INTO "selections" VALUES(1,2,'be65b5b2dc903785','2f3235867fc21127','sample.onnx','channels-last','[{"task":"16d38ac01aa0cf25","layouts":"last1,plain,plain","sizes":[],"schedule":{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":6,"tile.vectors":2,"unroll":2}},"default_nanoseconds":2330,"tuned_nanoseconds":2330},{"task":"4312442f9115e35d","layouts":"plain,plain,last1","sizes":[],"schedule":{"form":"winograd","decisions":{"order.items":1,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":6,"tile.vectors":2,"unroll":2,"winograd.tile":5}},"default_nanoseconds":3977,"tuned_nanoseconds":3977},{"task":"4312442f9115e35d","layouts":"plain,plain,last1","sizes":[],"site":"4e3b73436171301a","schedule":{"form":"winograd","decisions":{"order.items":1,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":6,"tile.vectors":2,"unroll":2,"winograd.tile":5}},"default_nanoseconds":3977,"tuned_nanoseconds":3977}]',7010,7010,'2026-12-25T15:18:05.084752Z','0.1.0',1,'[{"name":"fuse-epilogue","site":"0bc7e583793d57ae","choice":"off"},{"name":"own-schedule","site":"4e3b73436171301a","choice":"on"}]');
CREATE TABLE targets (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  description TEXT NOT NULL
) STRICT;
INSERT INTO "targets" VALUES(1,'4ca25c5014a971e6','{
  "accumulator_kib": 64,
  "banks": 4,
  "bus_bytes": 16,
  "clock_mhz": 1000,
  "computes_in_flight": 8,
  "dim": 16,
  "drain": 44,
  "element": "int8",
  "extensions": false,
  "launch": 1000,
  "line_bytes": 64,
  "loads_in_flight": 2,
  "mem_latency": 47,
  "min_rows": 4,
  "name": "gemmini16",
  "read_gap": 7,
  "scratchpad_kib": 256,
  "stores_in_flight": 2,
  "tile_gap": 200,
  "write_gap": 6
}
');
INSERT INTO "targets" VALUES(2,'ca49475a543c798b','{
  "triple": "x86_64-unknown-linux-gnu",
  "cpu": "x86-64-v3",
  "features": [
    "avx",
    "avx2",
    "bmi",
    "bmi2",
    "f16c",
    "fma",
    "sse4.2"
  ],
  "vector_bytes": 32,
  "vector_registers": 16,
  "l1_bytes": 32768,
  "l2_bytes": 262144,
  "l3_bytes": 8388608,
  "threads": 1
}
');
CREATE TABLE trades (
  id INTEGER PRIMARY KEY,
  target INTEGER NOT NULL REFERENCES targets,
  structure TEXT NOT NULL,
  sizes TEXT NOT NULL,
  model TEXT NOT NULL,
  weights TEXT NOT NULL,
  max_error REAL NOT NULL,
  metric TEXT NOT NULL,
  command TEXT NOT NULL,
  error REAL NOT NULL,
  samples INTEGER NOT NULL,
  float32_nanoseconds INTEGER NOT NULL,
  nanoseconds INTEGER NOT NULL,
  date TEXT NOT NULL,
  tool TEXT NOT NULL,
  generator INTEGER NOT NULL,
  curve TEXT NOT NULL,
  layers TEXT NOT NULL,
  UNIQUE (structure, sizes, target, weights, max_error, metric, command, date)
) STRICT;
INSERT INTO "trades" VALUES(1,2,'be65b5b2dc903785','2f3235867fc21127','sample.onnx','9f0c1d2e3a4b5c6d',0.01,'command','./score ''a b''',-0.002,8,7010,4833,'2026-12-25T15:18:01.000000Z','0.1.0',1,'[{"rel_l2":0.004,"nanoseconds":4833},{"rel_l2":"inf","nanoseconds":3900}]','[{"label":"Conv+Relu 1x32x10x10","node":"conv","site":"4e3b73436171301a","arithmetic":"int8","multiply_adds":230400.0,"float32_nanoseconds":3977,"nanoseconds":1800,"rel_l2":0.004,"means":[0.1,-0.0,1.5e-07],"peaks":[3.25,0.3,"inf"]},{"label":"Conv 1x12x10x10","node":"project","site":"0bc7e583793d57ae","arithmetic":"float32","multiply_adds":38400.0,"float32_nanoseconds":2330,"nanoseconds":2330,"rel_l2":0.0}]');
CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  target INTEGER NOT NULL REFERENCES targets,
  task TEXT NOT NULL,
  layouts TEXT NOT NULL,
  sizes TEXT NOT NULL,
  family TEXT NOT NULL,
  extents TEXT NOT NULL,
  label TEXT NOT NULL,
  UNIQUE (task, layouts, sizes, target)
) STRICT;
INSERT INTO "workloads" VALUES(1,1,'123875902c24fa99','plain','[]','dc0389d845321d1d','[1,23,23,35,3,3,42]','Conv+Relu 1x35x23x23');
INSERT INTO "workloads" VALUES(2,2,'16d38ac01aa0cf25','last1x8,plain,plain','[]','abe97404e58b2ef0','[1,12,10,10,32]','Conv 1x12x10x10');
INSERT INTO "workloads" VALUES(3,2,'4312442f9115e35d','plain,plain,last1x8','[]','dc0389d845321d1d','[1,32,10,10,8,3,3]','Conv+Relu 1x32x10x10');
CREATE INDEX workloads_by_family ON workloads (family);
CREATE INDEX records_by_rank ON records (workload, generator DESC, relative_time) WHERE failure IS NULL;
COMMIT;
