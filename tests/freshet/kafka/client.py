"""An outside Kafka client: client.py BROKER COMMAND NAME, with JSON on standard input and output.

Keys and values are Latin-1 text, so that any bytes can be spelt.
"""

import json
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

PATIENCE = 100
CONFIG = {"bootstrap.servers": sys.argv[1], "log_level": 3, "enable.metrics.push": False}


def create(topic, count):
    admin = AdminClient(CONFIG)
    admin.create_topics([NewTopic(topic, count, 1)])[topic].result()


def grow(topic, count):
    admin = AdminClient(CONFIG)
    admin.create_partitions([NewPartitions(topic, count)])[topic].result()


def produce(topic, records):
    producer = Producer(CONFIG | {"enable.idempotence": True})
    for record in records:
        raw = {part: record[part].encode("latin-1") for part in ("key", "value") if record.get(part) is not None}
        headers = [tuple(header) for header in record.get("headers", [])]
        producer.produce(topic, **record | raw | {"headers": headers})
    assert producer.flush(PATIENCE) == 0


def partitions(consumer, topic):
    numbers = sorted(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
    return [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]


def text(raw):
    return None if raw is None else raw.decode("latin-1")


def consume(topic, isolation):
    settings = {"isolation.level": isolation, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = Consumer(CONFIG | settings | {"group.id": "outside", "enable.auto.commit": False})
    assigned = partitions(consumer, topic)
    consumer.assign(assigned)
    records, ended = [], set()
    while len(ended) < len(assigned):
        message = consumer.poll(PATIENCE)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
            ended.add(message.partition())
            continue
        parts = {"key": text(message.key()), "value": text(message.value()), "partition": message.partition()}
        headers = [[name, text(value)] for name, value in message.headers() or []]
        records.append(parts | {"timestamp": message.timestamp()[1], "headers": headers})
    return sorted(records, key=lambda record: record["partition"])


def offsets(topic, group):
    consumer = Consumer(CONFIG | {"group.id": group})
    return [max(each.offset, -1) for each in consumer.committed(partitions(consumer, topic), PATIENCE)]


def fence(transactional_id, _):
    Producer(CONFIG | {"transactional.id": transactional_id}).init_transactions(PATIENCE)


COMMANDS = {command.__name__: command for command in (create, grow, produce, consume, offsets, fence)}
print(json.dumps(COMMANDS[sys.argv[2]](sys.argv[3], json.load(sys.stdin))))
