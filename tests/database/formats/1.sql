-- A log of format version 1. One trial was turned into a failure, so that every column is used.
PRAGMA application_id = 1415007303;
PRAGMA user_version = 1;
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
  nanoseconds TEXT NOT NULL,
  relative_time REAL,
  predicted_time REAL,
  UNIQUE (workload, date, fingerprint),
  CHECK ((failure IS NULL) = (relative_time IS NOT NULL))
) STRICT;
INSERT INTO "records" VALUES(1,1,'{"form":"winograd","decisions":{"order.items":1,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":6,"tile.vectors":2,"unroll":2,"winograd.tile":5}}','14a28e58e4e38cd1','2026-12-25T15:18:02.198818Z','0.1.0',1,NULL,NULL,'[2534,2724,3385,3645,3855,4186,4396]',1.0,NULL);
INSERT INTO "records" VALUES(2,2,'{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":6,"tile.vectors":2,"unroll":2}}','e3cf5da3196de691','2026-12-25T15:18:02.215148Z','0.1.0',1,NULL,NULL,'[1933,1933,1943,1943,1943,1943,1953]',1.0,NULL);
INSERT INTO "records" VALUES(3,1,'{"form":"winograd","decisions":{"order.items":1,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":3,"tile.vectors":2,"unroll":2,"winograd.tile":6}}','711bb91038737b20','2026-12-25T15:18:03.028966Z','0.1.0',1,NULL,NULL,'[3485,3525,3535,3545,3595,3606,3626]',1.35772,NULL);
INSERT INTO "records" VALUES(4,1,'{"form":"direct","decisions":{"chunks":1,"copy.first":0,"copy.second":0,"order.items":0,"order.tiles":0,"parts.batch":1,"parts.columns":2,"parts.rows":3,"prefetch":1,"strip":2,"tile.rows":6,"tile.vectors":2,"unroll":1}}','c0ba5b383440816b','2026-12-25T15:18:03.035314Z','0.1.0',1,NULL,NULL,'[6339,6340,6359,6379,6389,6399,6400]',2.57387,NULL);
INSERT INTO "records" VALUES(5,1,'{"form":"winograd","decisions":{"order.items":1,"order.tiles":0,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":3,"tile.vectors":2,"unroll":4,"winograd.tile":4}}','ba31553b9693a436','2026-12-25T15:18:03.042885Z','0.1.0',1,NULL,NULL,'[3605,3636,3645,3646,3655,3886,4958]',1.44828,NULL);
INSERT INTO "records" VALUES(6,2,'{"form":"direct","decisions":{"copy.first":0,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":6,"tile.vectors":2,"unroll":2}}','cbdad536dfbe6988','2026-12-25T15:18:03.067531Z','0.1.0',1,NULL,NULL,'[3154,3164,3255,3285,3294,3365,3495]',1.42487,NULL);
INSERT INTO "records" VALUES(7,2,'{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.items":1,"order.tiles":1,"parts.batch":1,"parts.columns":2,"parts.rows":4,"prefetch":0,"strip":4,"tile.rows":2,"tile.vectors":2,"unroll":4}}','b5a2a7df26979421','2026-12-25T15:18:03.091391Z','0.1.0',1,NULL,NULL,'[3365,3375,3375,3375,3375,3385,3465]',1.77687,NULL);
INSERT INTO "records" VALUES(8,2,'{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":6,"tile.vectors":2,"unroll":1}}','14f61dea92dd1a88','2026-12-25T15:18:03.115329Z','0.1.0',1,NULL,NULL,'[1933,1943,1953,1953,1962,1963,1963]',1.00855,NULL);
INSERT INTO "records" VALUES(9,2,'{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":2,"tile.vectors":4,"unroll":2}}','6a14a40d4036cac8','2026-12-25T15:18:03.135765Z','0.1.0',1,NULL,NULL,'[1963,1973,2133,2174,2214,2273,2393]',1.05632,NULL);
INSERT INTO "records" VALUES(10,1,'{"form":"direct","decisions":{"chunks":1,"copy.first":1,"copy.second":0,"order.items":0,"order.tiles":1,"parts.batch":1,"parts.columns":2,"parts.rows":8,"prefetch":1,"strip":0,"tile.rows":8,"tile.vectors":1,"unroll":1}}','c889a2da0c4210b0','2026-12-25T15:18:03.867498Z','0.1.0',1,'timeout','no answer within 10 s','[]',NULL,NULL);
INSERT INTO "records" VALUES(11,1,'{"form":"winograd","decisions":{"order.items":1,"order.tiles":0,"parts.columns":2,"parts.rows":2,"prefetch":1,"tile.rows":6,"tile.vectors":2,"unroll":2,"winograd.tile":5}}','5fad58a467bbf865','2026-12-25T15:18:03.903975Z','0.1.0',1,NULL,NULL,'[4446,4537,4737,4878,4977,5167,5258]',1.33501,NULL);
INSERT INTO "records" VALUES(12,1,'{"form":"winograd","decisions":{"order.items":0,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":2,"tile.vectors":4,"unroll":1,"winograd.tile":4}}','117b6f91bed6ad6a','2026-12-25T15:18:03.923941Z','0.1.0',1,NULL,NULL,'[5558,5649,5698,5738,5829,6139,6830]',1.54423,NULL);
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
  generator INTEGER NOT NULL,
  UNIQUE (structure, sizes, target, date)
) STRICT;
INSERT INTO "selections" VALUES(1,1,'be65b5b2dc903785','2f3235867fc21127','sample.onnx','channels-last','[{"task":"16d38ac01aa0cf25","layouts":"last1,plain,plain","sizes":[],"schedule":{"form":"direct","decisions":{"copy.first":1,"copy.second":0,"order.tiles":2,"parts.batch":1,"parts.rows":1,"tile.rows":6,"tile.vectors":2,"unroll":2}},"default_nanoseconds":2330,"tuned_nanoseconds":2330},{"task":"4312442f9115e35d","layouts":"plain,plain,last1","sizes":[],"schedule":{"form":"winograd","decisions":{"order.items":1,"order.tiles":1,"parts.columns":1,"parts.rows":1,"prefetch":1,"tile.rows":6,"tile.vectors":2,"unroll":2,"winograd.tile":5}},"default_nanoseconds":3977,"tuned_nanoseconds":3977}]',7010,7010,'2026-12-25T15:18:05.084752Z','0.1.0',1);
CREATE TABLE targets (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  description TEXT NOT NULL
) STRICT;
INSERT INTO "targets" VALUES(1,'ca49475a543c798b','{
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
INSERT INTO "workloads" VALUES(1,1,'4312442f9115e35d','plain,plain,last1x8','[]','dc0389d845321d1d','[1,32,10,10,8,3,3]','Conv+Relu 1x32x10x10');
INSERT INTO "workloads" VALUES(2,1,'16d38ac01aa0cf25','last1x8,plain,plain','[]','abe97404e58b2ef0','[1,12,10,10,32]','Conv 1x12x10x10');
CREATE INDEX workloads_by_family ON workloads (family);
CREATE INDEX records_by_rank ON records (workload, generator DESC, relative_time) WHERE failure IS NULL;
COMMIT;
