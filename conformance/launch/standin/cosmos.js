// A stand-in for Cosmos DB: @vercel/cosmosdb-server, with its known gaps mended from the service's documentation.
//
// Usage: COSMOS_KEY=... NODE_PATH=.../node_modules node cosmos.js PORT
//
// cosmosdb-server keeps the documents, checks ETags, patches and evaluates queries. This front adds
// signatures, limits, atomic batches, partition scoping, time to live and session tokens.
// A new container whose name begins with "slow" is not ready at first, as the service's may not be.
// One whose name begins with "vnext" gets the session tokens of Microsoft's vNext emulator.
"use strict";

const crypto = require("node:crypto");
const http = require("node:http");
const { Readable } = require("node:stream");
const { buffer } = require("node:stream/consumers");

const lib = name => require(`@vercel/cosmosdb-server/lib/${name}`);
const route = lib("routes").default;
const readItems = lib("handler/_read-items").default;
const Account = lib("account").default;
const Documents = lib("account/documents").default;
const { patchOperation } = lib("handler/_patch-operations");
const stock = lib("handler/_document-operations");
const compile = require("@zeit/cosmosdb-query").default;
const queryHelpers = require("@zeit/cosmosdb-query/lib/helpers");

const MAX_REQUEST_BYTES = 2 * 1024 * 1024;
const MAX_PAGE_BYTES = 4 * 1024 * 1024;
const MAX_PARTITION_KEY_BYTES = 2048;
const MAX_ID_LENGTH = 254; // the classic emulator's, which is the strictest
const MAX_BATCH_OPERATIONS = 100;
const MAX_NESTING = 128;
const REQUESTS_UNTIL_READY = 2; // the service may take a minute
const METADATA_TOKEN = "0:-1#644"; // of the partition that lists the containers

const port = Number(process.argv[2]);
const key = Buffer.from(process.env.COSMOS_KEY, "base64");
const account = new Account("127.0.0.1", port);

class Refusal extends Error {
  constructor(status, message, substatus) {
    super(message);
    Object.assign(this, { status, substatus });
  }
}

const isSet = (req, header) => /^true$/i.test(req.headers[header]);

function parse(text, what) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Refusal(400, `${what} is not valid JSON.`);
  }
}

// Real ETags are quoted.
const store = Documents.prototype._set;
Documents.prototype._set = function (doc) {
  if (!doc._etag.startsWith('"')) doc._etag = `"${doc._etag}"`;
  return store.call(this, doc);
};

// The query engine's own takes time quadratic in an array's length, and loses a member named __proto__.
queryHelpers.stripUndefined = function strip(value) {
  if (Array.isArray(value)) return value.filter(v => v !== undefined).map(strip);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).filter(([, v]) => v !== undefined).map(([k, v]) => [k, strip(v)]));
};

function checkSignature(req, path) {
  const isFeed = path.length % 2 === 1;
  const type = path.at(isFeed ? -1 : -2) ?? "";
  const link = (isFeed ? path.slice(0, -1) : path).join("/");
  const date = req.headers["x-ms-date"] ?? "";
  const text = `${req.method.toLowerCase()}\n${type}\n${link}\n${date.toLowerCase()}\n\n`;
  const signature = crypto.createHmac("sha256", key).update(text).digest("base64");
  if (decodeURIComponent(req.headers.authorization) !== `type=master&ver=1.0&sig=${signature}`) {
    throw new Refusal(401, "The input authorization token can't serve the request. The wrong key is being used.");
  }
}

function checkContent(value, depth = 0) {
  if (value === Infinity || value === -Infinity) throw new Refusal(400, "A number is out of range.");
  if (value === null || typeof value !== "object") return;
  if (depth > MAX_NESTING) throw new Refusal(400, "Too many nested levels.");
  for (const member of Object.values(value)) checkContent(member, depth + 1);
}

function checkDocument(container, partition, doc) {
  const id = doc?.id;
  if (typeof id !== "string" || id === "" || id.length > MAX_ID_LENGTH || /[/\\?#]| $/.test(id)) {
    throw new Refusal(400, "The id is missing, too long or has an illegal character.");
  }
  if (container.documents._getPartition(doc) !== partition) {
    throw new Refusal(400, "PartitionKey extracted from document doesn't match the one specified in the header.", 1001);
  }
  const validTTL = doc.ttl === -1 || (Number.isInteger(doc.ttl) && doc.ttl > 0 && doc.ttl < 2 ** 31);
  if (container.read().defaultTtl !== undefined && doc.ttl !== undefined && !validTTL) {
    throw new Refusal(400, "The input ttl is invalid. Provide a nonzero positive integer, or -1.");
  }
  checkContent(doc);
}

function partitionOf(req) {
  const header = req.headers["x-ms-documentdb-partitionkey"];
  const [partition] = header === undefined ? [] : parse(header, "The partition key");
  if (Buffer.byteLength(String(partition)) > MAX_PARTITION_KEY_BYTES) throw new Refusal(400, "The partition key is too long.");
  return partition;
}

function hasExpired(container, doc) {
  const { defaultTtl } = container.read();
  const ttl = doc.ttl ?? defaultTtl;
  return defaultTtl !== undefined && ttl > 0 && doc._ts + ttl <= Date.now() / 1000;
}

// cosmosdb-server lower-cases a patch's condition and looks beyond the one document, so it is evaluated here.
function patch(container, { id, partitionKey, ifMatch, resourceBody: { condition, operations } }) {
  const doc = container.document(id, JSON.parse(partitionKey)[0]).read();
  if (doc && condition && !satisfies(doc, condition)) throw new Refusal(412, "One of the specified pre-condition is not met.");
  return patchOperation(container, { id, partitionKey, ifMatch, operations });
}

function satisfies(doc, condition) {
  try {
    return compile(`SELECT VALUE 1 ${condition}`).exec([doc]).result.length > 0;
  } catch (error) {
    throw new Refusal(400, error.message);
  }
}

const operations = {
  Create: stock.createOperation,
  Read: stock.readOperation,
  Replace: stock.replaceOperation,
  Upsert: stock.upsertOperation,
  Delete: stock.deleteOperation,
  Patch: patch,
};

// apply runs one operation, and adds to undo a function that takes it back.
function apply(container, partition, op, undo = []) {
  if (!Object.hasOwn(operations, op.operationType)) throw new Refusal(400, "Unknown operation type.");
  if (["Create", "Replace", "Upsert"].includes(op.operationType)) checkDocument(container, partition, op.resourceBody);
  const id = op.id ?? op.resourceBody.id;
  const current = () => container.document(id, partition).read();
  const remove = () => current() && container.documents.delete(id, partition);
  if (current() && hasExpired(container, current())) remove();
  const before = op.operationType === "Patch" ? structuredClone(current()) : current();
  undo.push(() => {
    remove();
    if (before) container.documents._set(before);
  });
  const result = operations[op.operationType](container, { ...op, id, partitionKey: JSON.stringify([partition]) });
  if (result.statusCode < 400 && op.operationType !== "Read") container.lsn++;
  return result;
}

const wantsBody = (req, op) => op.operationType === "Read" || req.headers.prefer !== "return=minimal";

function single(req, res, container, partition, id, body) {
  const post = isSet(req, "x-ms-documentdb-is-upsert") ? "Upsert" : "Create";
  const operationType = { POST: post, GET: "Read", PUT: "Replace", PATCH: "Patch", DELETE: "Delete" }[req.method];
  const op = { operationType, id, ifMatch: req.headers["if-match"], resourceBody: body };
  const result = apply(container, partition, op);
  if (result.statusCode >= 400) throw new Refusal(result.statusCode, result.body.message ?? "Resource Not Found.");
  res.statusCode = result.statusCode;
  if (result.body) res.setHeader("etag", result.body._etag);
  return wantsBody(req, op) ? result.body : undefined;
}

// A batch that fails is undone and answers 207: the cause has its own status, every other operation 424.
function batch(req, res, container, partition, ops) {
  if (!Array.isArray(ops) || ops.length === 0 || ops.length > MAX_BATCH_OPERATIONS) {
    throw new Refusal(400, `A batch must have 1 to ${MAX_BATCH_OPERATIONS} operations.`);
  }
  const undo = [];
  const results = [];
  try {
    for (const op of ops) {
      const { statusCode, body } = apply(container, partition, op, undo);
      if (statusCode >= 400) throw new Refusal(statusCode);
      results.push({ statusCode, requestCharge: 1, eTag: body?._etag, resourceBody: wantsBody(req, op) ? body : undefined });
    }
    return results;
  } catch (error) {
    undo.reverse().forEach(f => f());
    if (!(error instanceof Refusal)) throw error;
    res.statusCode = 207;
    return ops.map((_, i) => ({ statusCode: i === results.length ? error.status : 424, requestCharge: 0 }));
  }
}

function needsMerging(sql) {
  const code = sql.replace(/"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|[.@]\w+/g, " "); // no literals, members or parameters
  return /\b(ORDER\s+BY|GROUP\s+BY|TOP|DISTINCT|OFFSET)\b|\b(COUNT|SUM|MIN|MAX|AVG)\s*\(/i.test(code);
}

function query(req, res, container, partition, body) {
  if (partition === undefined && !isSet(req, "x-ms-documentdb-query-enablecrosspartition")) {
    throw new Refusal(400, "Cross partition query is required but disabled.");
  }
  if (partition === undefined && needsMerging(body.query)) {
    throw new Refusal(400, "The provided cross partition query can not be directly served by the gateway.", 1004);
  }
  const { documents } = container;
  const inScope = doc => (partition === undefined || documents._getPartition(doc) === partition) && !hasExpired(container, doc);
  const scope = Object.create(documents, { _data: { value: new Map([...documents._data].filter(([, d]) => inScope(d.read()))) } });
  return readItems(req, res, "Documents", ({ continuation, maxItemCount }) => {
    for (let count = maxItemCount < 0 ? 1000 : maxItemCount ?? 100; ; ) {
      const page = scope.query(body, { continuation, maxItemCount: count });
      if (page.result.length <= 1 || Buffer.byteLength(JSON.stringify(page.result)) <= MAX_PAGE_BYTES) return page;
      count = page.result.length >> 1;
    }
  });
}

function checkConsistency(req, container) {
  if (["Strong", "BoundedStaleness"].includes(req.headers["x-ms-consistency-level"])) {
    throw new Refusal(400, "The consistency level of the request is stronger than the account's, which is Session.");
  }
  const token = req.headers["x-ms-session-token"];
  if (token === undefined) return;
  const lsn = /^0:(?:-1|0)#(\d+)$/.exec(token)?.[1];
  if (lsn === undefined) throw new Refusal(400, "The session token provided is invalid.");
  if (req.method === "GET" && Number(lsn) > container.lsn) {
    throw new Refusal(404, "The read session is not available for the input session token.", 1002);
  }
}

// A missing container has the status of a missing document, and a session token too. Only the message differs.
function readyContainer(res, database, name) {
  if (!account.database(database).read()) throw new Refusal(404, "Owner resource does not exist.", 1003);
  const container = account.database(database).collection(name);
  if (!container.read()) {
    res.setHeader("x-ms-session-token", METADATA_TOKEN);
    throw new Refusal(404, "Resource Not Found. ResourceType: Collection, OperationType: Read");
  }
  container.requests ??= 0;
  if (name.startsWith("slow") && container.requests++ < REQUESTS_UNTIL_READY) {
    throw new Refusal(404, "Collection is not yet available for read. Please retry in some time.", 1013);
  }
  return container;
}

function sessionToken(name, lsn, isQuery) {
  return name.startsWith("vnext") ? `0:0#${isQuery ? 0 : lsn}` : `0:-1#${lsn}`;
}

async function serveDocuments(req, res, [, database, , name, , id], data) {
  const container = readyContainer(res, database, name);
  const isQuery = req.headers["content-type"] === "application/query+json";
  container.lsn ??= 1;
  checkConsistency(req, container);
  const partition = partitionOf(req);
  const body = data.length > 0 ? parse(data, "The request body") : undefined;
  try {
    if (isQuery) return await query(req, res, container, partition, body);
    if (partition === undefined) throw new Refusal(400, "The partition key must be supplied for this operation.");
    if (isSet(req, "x-ms-cosmos-is-batch-request")) return batch(req, res, container, partition, body);
    return single(req, res, container, partition, id, body);
  } finally {
    res.setHeader("x-ms-session-token", sessionToken(name, container.lsn, isQuery));
  }
}

// Clients send later requests to the address that the account advertises, so it must be the one that they came by.
function describeAccount(req) {
  const locations = [{ name: "South Central US", databaseAccountEndpoint: `http://${req.headers.host}/` }];
  return { ...account.read(), writableLocations: locations, readableLocations: locations };
}

function serve(req, res, data) {
  const path = req.url.split("?")[0].split("/").filter(Boolean).map(decodeURIComponent);
  checkSignature(req, path);
  if (data.length > MAX_REQUEST_BYTES) throw new Refusal(413, "Request size is too large.");
  if (path.length === 0) return describeAccount(req);
  if (path[4] === "docs") return serveDocuments(req, res, path, data);
  const [params, handler] = route(req) ?? [];
  if (!handler) throw new Refusal(400, "The stand-in has no such resource.");
  res.setHeader("x-ms-session-token", METADATA_TOKEN);
  return handler(account, Object.assign(Readable.from([data]), { headers: req.headers }), res, params);
}

function refuse(res, error) {
  res.statusCode = error.status ?? (error.badRequest ? 400 : 500);
  if (res.statusCode === 500) console.error(error);
  if (error.substatus) res.setHeader("x-ms-substatus", error.substatus);
  return { code: http.STATUS_CODES[res.statusCode].replaceAll(" ", ""), message: error.message };
}

async function handle(req, res) {
  const data = await buffer(req).catch(() => null);
  if (data === null) return; // cut short
  let body;
  try {
    body = await serve(req, res, data);
  } catch (error) {
    body = refuse(res, error);
  }
  res.setHeader("content-type", "application/json");
  res.setHeader("x-ms-activity-id", crypto.randomUUID());
  res.setHeader("x-ms-request-charge", "1");
  res.end(JSON.stringify(body));
}

// Idle connections are never closed: one that closed as a client reused it would look like a lost reply.
http.createServer({ keepAliveTimeout: 0, noDelay: true }, handle).listen({ host: "127.0.0.1", port, backlog: 1024 });
