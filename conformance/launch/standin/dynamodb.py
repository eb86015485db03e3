"""A stand-in for DynamoDB: moto, with its known gaps mended from the service's documentation.

Usage: python dynamodb.py PORT

moto evaluates every request. This front lets one request at a time reach it, refuses what DynamoDB
would refuse and moto would not, honours ClientRequestToken, and spares moto work that grows with the table.
A new table whose name begins with "slow" is CREATING until DescribeTable has said so three times.
"""

import copy
import functools
import io
import json
import re
import sys
import threading
import time
import traceback
import types
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import moto.core.responses
import moto.dynamodb.exceptions
from moto.dynamodb.exceptions import ItemSizeTooLarge
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import DynamoType, Item, LimitedSizeDict
from moto.dynamodb.models.table import Table
from moto.dynamodb.models.utilities import dynamo_json_dump
from moto.dynamodb.parsing.expressions import UpdateExpressionParser
from moto.dynamodb.responses import DynamoHandler
from werkzeug.wrappers import Request

MAX_ITEM_BYTES = 400 * 1024
MAX_TRANSACTION_BYTES = 4 * 1024 * 1024
MAX_EXPRESSION_BYTES = 4 * 1024
MAX_TOKEN_LENGTH = 36
TOKEN_SECONDS = 600
DESCRIPTIONS_UNTIL_ACTIVE = 3


class Refusal(Exception):
    def __init__(self, message, code="ValidationException", status=400):
        body = json.dumps({"__type": "com.amazonaws.dynamodb.v20120810#" + code, "message": message})
        self.reply = status, {}, body


def roll_back_by_item(transact):
    """moto prepares a rollback by copying whole tables. Copy only the items that the transaction names."""

    def transact_write_items(backend, actions):
        saved = []
        for action in actions:
            for op in action.values():
                table = backend.get_table(op["TableName"])
                key = op.get("Key") or op["Item"]
                saved.append((table, backend.get_keys_value(table, key), copy.deepcopy(backend.get_item(table.name, key))))
        try:
            transact(backend, actions)
        except Exception:
            for table, (hash_key, range_key), item in saved:
                if item is None:
                    table.delete_item(hash_key, range_key)
                elif range_key:
                    table.items[hash_key][range_key] = item
                else:
                    table.items[hash_key] = item
            raise

    return transact_write_items


def query_one_partition(query):
    """moto sorts the whole table for every query. Show it only the partition asked for."""

    def scoped(table, hash_key, *args, **kwargs):
        everything = table.items
        if not table.all_indexes():
            table.items = {hash_key: everything[hash_key]} if hash_key in everything else {}
        try:
            return query(table, hash_key, *args, **kwargs)
        finally:
            table.items = everything

    return scoped


def count_binary_decoded(moto_size):
    """moto counts a binary value's base64 against the item limit; DynamoDB counts its bytes."""
    return lambda value: size({"B": value.value}) if value.type == "B" and isinstance(value.value, str) else moto_size(value)


def set_attribute(attributes, name, value):
    """moto counts both the old and the new value against the item limit; DynamoDB limits the result."""
    result = {**attributes, name: value}
    if sum(len(n.encode()) + v.size() for n, v in result.items()) > MAX_ITEM_BYTES:
        raise ItemSizeTooLarge
    dict.__setitem__(attributes, name, value)


LimitedSizeDict.__setitem__ = set_attribute
DynamoType.size = count_binary_decoded(DynamoType.size)
DynamoDBBackend.transact_write_items = roll_back_by_item(DynamoDBBackend.transact_write_items)
# An error that carries an item needs moto's own encoder, or a binary in a list makes it fail.
moto.dynamodb.exceptions.json = types.SimpleNamespace(dumps=dynamo_json_dump)
Table.query = query_one_partition(Table.query)
UpdateExpressionParser.make = functools.lru_cache(UpdateExpressionParser.make)  # moto copies a tree before changing it
Table.__deepcopy__ = lambda table, memo: table
moto.core.responses.method_names_from_class = functools.cache(moto.core.responses.method_names_from_class)


def size(value):
    """The bytes that an attribute value counts for, near enough."""
    ((kind, content),) = value.items()
    if kind == "M":
        return 3 + item_size(content)
    if kind == "L":
        return 3 + sum(map(size, content))
    if kind in ("SS", "NS", "BS"):
        return sum(size({kind[0]: member}) for member in content)
    if kind == "B":
        return len(content.rstrip("=")) * 3 // 4
    if kind == "N":
        return len(content) // 2 + 1
    return len(content.encode()) if kind == "S" else 1


def item_size(item):
    return sum(len(name.encode()) + size(value) for name, value in item.items())


def check_operation(op):
    """Checks a request, or one action of a transaction."""
    if item_size(op.get("Item", {})) > MAX_ITEM_BYTES:
        raise Refusal("Item size has exceeded the maximum allowed size")
    expressions = [text for name, text in op.items() if name.endswith("Expression")]
    if any(len(text.encode()) > MAX_EXPRESSION_BYTES for text in expressions):
        raise Refusal("Expression size has exceeded the maximum allowed size")
    used = set(re.findall(r"[:#]\w+", " ".join(expressions)))
    for member in ("ExpressionAttributeNames", "ExpressionAttributeValues"):
        if op.get(member) == {}:
            raise Refusal(f"{member} must not be empty")
        if unused := set(op.get(member, {})) - used:
            raise Refusal(f"Value provided in {member} unused in expressions: keys: {{{', '.join(sorted(unused))}}}")


committed = {}  # ClientRequestToken -> (when, hash of the request), oldest first


def transact(body, forward):
    ops = [op for action in body["TransactItems"] for op in action.values()]
    for op in ops:
        check_operation(op)
    if sum(item_size(op.get("Item") or op.get("ExpressionAttributeValues", {})) for op in ops) > MAX_TRANSACTION_BYTES:
        raise Refusal("Transaction request cannot be larger than 4 MB")
    token, digest = body.get("ClientRequestToken", ""), hash(json.dumps(ops, sort_keys=True))
    if len(token) > MAX_TOKEN_LENGTH:
        raise Refusal(f"Value at 'clientRequestToken' must have length less than or equal to {MAX_TOKEN_LENGTH}")
    while committed and committed[oldest := next(iter(committed))][0] < time.monotonic() - TOKEN_SECONDS:
        del committed[oldest]
    if token in committed:
        if committed[token][1] != digest:
            raise Refusal("The token was used with other parameters", "IdempotentParameterMismatchException")
        return 200, {}, "{}"
    reply = forward("TransactWriteItems", body)
    if token and reply[0] == 200:
        committed[token] = time.monotonic(), digest
    return reply


def update_time_to_live(body, forward):
    table = {"TableName": body["TableName"]}
    if (described := forward("DescribeTable", table))[0] != 200:
        return described
    status = json.loads(forward("DescribeTimeToLive", table)[2])["TimeToLiveDescription"]["TimeToLiveStatus"]
    if (status == "ENABLED") == body["TimeToLiveSpecification"]["Enabled"]:
        raise Refusal(f"TimeToLive is already {status.lower()}")
    return forward("UpdateTimeToLive", body)


def scan(body, forward):
    if "ExclusiveStartKey" in body and "IndexName" not in body:
        status, _, text = forward("GetItem", {"TableName": body["TableName"], "Key": body["ExclusiveStartKey"]})
        if status != 200 and "ValidationException" in text:
            raise Refusal("The provided starting key is invalid: The provided key element does not match the schema")
    return forward("Scan", body)


creating = {}  # the name of a table -> how many more descriptions say CREATING


def create_table(body, forward):
    reply = forward("CreateTable", body)
    if reply[0] == 200 and body["TableName"].startswith("slow"):
        creating[body["TableName"]] = DESCRIPTIONS_UNTIL_ACTIVE
    return reply


def answer_while_creating(operation, body, forward):
    if operation in ("CreateTable", "DeleteTable"):
        raise Refusal("Attempt to change a resource which is still in use", "ResourceInUseException")
    if operation == "DescribeTimeToLive":
        raise Refusal("Cannot describe time to live while table is in CREATING state: Current table state is CREATING")
    if operation != "DescribeTable":
        raise Refusal("Requested resource not found", "ResourceNotFoundException")
    creating[body["TableName"]] -= 1
    table = json.loads(forward(operation, body)[2])["Table"]
    return 200, {}, json.dumps({"Table": {**table, "TableStatus": "CREATING"}})


def call_moto(authorization, operation, body):
    data = json.dumps(body).encode()
    request = Request({
        "REQUEST_METHOD": "POST", "PATH_INFO": "/", "HTTP_HOST": "localhost", "wsgi.url_scheme": "http",
        "CONTENT_TYPE": "application/x-amz-json-1.0", "CONTENT_LENGTH": str(len(data)), "wsgi.input": io.BytesIO(data),
        "HTTP_X_AMZ_TARGET": "DynamoDB_20120810." + operation, "HTTP_AUTHORIZATION": authorization,
    })
    try:
        return DynamoHandler.dispatch(request, request.url, request.headers)
    finally:
        Item.instances_tracked.clear()  # or moto keeps every item ever written


def answer(operation, body, forward):
    if creating.get(body.get("TableName")):
        return answer_while_creating(operation, body, forward)
    if operation == "CreateTable":
        return create_table(body, forward)
    if operation == "TransactWriteItems":
        return transact(body, forward)
    if operation == "UpdateTimeToLive":
        return update_time_to_live(body, forward)
    check_operation(body)
    if operation == "Scan":
        return scan(body, forward)
    return forward(operation, body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 64 * 1024
    lock = threading.Lock()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionError("request cut short")
        status, headers, text = self.reply_to(data)
        body = text.encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/x-amz-json-1.0")
        self.send_header("Content-Length", str(len(body)))
        for name in headers.keys() & {"x-amz-crc32", "x-amzn-requestid"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(body)

    def reply_to(self, data):
        operation = self.headers.get("X-Amz-Target", "").rpartition(".")[2]
        forward = functools.partial(call_moto, self.headers.get("Authorization", ""))
        try:
            with self.lock:
                return answer(operation, json.loads(data), forward)
        except Refusal as refusal:
            return refusal.reply
        except Exception as error:
            traceback.print_exc()
            return Refusal(repr(error), "InternalServerError", 500).reply


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
