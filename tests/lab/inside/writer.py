"""Writes 1, 2, 3... to etcd or to PostgreSQL through a Service, and prints each answer."""

import base64
import http.client
import itertools
import json
import sys
import time
from urllib.request import urlopen

import psycopg

PATIENCE = 10


def to_etcd(host, number):
    key = base64.b64encode(f"n{number}".encode()).decode()
    body = json.dumps({"key": key, "value": key}).encode()
    urlopen(f"http://{host}:2379/v3/kv/put", body, PATIENCE).read()


def to_postgres(host, number):
    with psycopg.connect(host=host, user="postgres", connect_timeout=PATIENCE) as database:
        database.execute("create table if not exists written (n int)")
        database.execute("insert into written values (%s)", [number])


if __name__ == "__main__":
    write = {"etcd": to_etcd, "postgres": to_postgres}[sys.argv[1]]
    for number in itertools.count(1):
        try:
            write(sys.argv[2], number)
            print("acknowledged", number, flush=True)
        except (OSError, http.client.HTTPException, psycopg.Error) as error:
            print("failed", number, repr(error), flush=True)
        time.sleep(0.1)
