"""Fills the cloud with one project that holds both sound and faulty resources."""

import datetime
import socket
import sqlite3
import struct
import time
import uuid

import requests

HOST = "http://openstack.test"
KEYSTONE, NEUTRON, NOVA = f"{HOST}:5000/v3", f"{HOST}:9696/v2.0", f"{HOST}:8774/v2.1"
GLANCE, CINDER = f"{HOST}:9292/v2", f"{HOST}:8776/v3"

deadline = time.time() + 280
for port in 5000, 9696, 8774, 9292, 8776:
    while socket.socket().connect_ex(("127.0.0.1", port)):
        if time.time() > deadline:
            raise SystemExit(f"nothing listens on {port}")
        time.sleep(0.5)

api = requests.Session()
default = {"name": "Default"}
api.headers["X-Auth-Token"] = api.post(f"{KEYSTONE}/auth/tokens", json={"auth": {
    "identity": {"methods": ["password"], "password": {"user": {"name": "admin", "domain": default, "password": "admin-password"}}},
    "scope": {"project": {"name": "admin", "domain": default}},
}}).headers["X-Subject-Token"]


def call(method, url, **arguments):
    reply = api.request(method, url, **arguments)
    if not reply.ok:
        raise SystemExit(f"{method} {url}: {reply.status_code} {reply.text}")
    return reply.json() if reply.content else None


def create(base, kind, **fields):
    return call("POST", f"{base}/{kind.replace('_', '-')}s", json={kind: fields})[kind]["id"]


def insert(database, table, **row):
    with sqlite3.connect(f"/cloud/{database}.db") as db:
        db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", list(row.values()))


# Keystone: "alice" is a member of the project, and "admin" administers it.
for kind, url in {"network": f"{HOST}:9696", "compute": NOVA, "image": f"{HOST}:9292", "volumev3": f"{CINDER}/%(project_id)s"}.items():
    service = create(KEYSTONE, "service", type=kind, name=kind)
    create(KEYSTONE, "endpoint", service_id=service, interface="public", region_id="RegionOne", url=url)
project = create(KEYSTONE, "project", name="k8s", domain_id="default")
other = create(KEYSTONE, "project", name="other", domain_id="default")
roles = {role["name"]: role["id"] for role in call("GET", f"{KEYSTONE}/roles")["roles"]}
alice = create(KEYSTONE, "user", name="alice", password="alice-password", domain_id="default")
admin = call("GET", f"{KEYSTONE}/users?name=admin")["users"][0]["id"]
call("PUT", f"{KEYSTONE}/projects/{project}/users/{alice}/roles/{roles['member']}")
call("PUT", f"{KEYSTONE}/projects/{project}/users/{admin}/roles/{roles['admin']}")

# Nova. There is no hypervisor, so its services are rows in the database.
for name, vcpus, ram, disk in ("tiny", 1, 512, 2), ("diskless", 2, 4096, 0), ("small", 2, 4096, 8), ("node", 2, 4096, 40):
    create(NOVA, "flavor", id=name + "-id", name=name, vcpus=vcpus, ram=ram, disk=disk, **{"OS-FLV-EXT-DATA:ephemeral": 100})
now = datetime.datetime.utcnow()
long_ago = now - datetime.timedelta(days=2)
for binary, host, seen in (("nova-scheduler", "control1", now), ("nova-conductor", "control1", now),
                           ("nova-compute", "compute1", now), ("nova-compute", "compute2", long_ago)):
    insert("nova", "services", uuid=str(uuid.uuid4()), host=host, binary=binary, topic=binary[5:], report_count=1, version=64,
           created_at=seen, updated_at=seen, last_seen_up=seen, disabled=0, forced_down=0, deleted=0)


# Glance reads the virtual size from a qcow2 header, and cannot from other formats.
def image(name, disk_format="qcow2", upload=True, **fields):
    fields = {"name": name, "disk_format": disk_format, "container_format": "bare", "visibility": "public", **fields}
    made = call("POST", f"{GLANCE}/images", json=fields)["id"]
    if upload:
        header = struct.pack(">4sIQIIQ", b"QFI\xfb", 2, 0, 0, 16, 3584 << 20).ljust(1 << 16, b"\0")
        call("PUT", f"{GLANCE}/images/{made}/file", data=header, headers={"Content-Type": "application/octet-stream"})


image("ubuntu", min_ram=1024)
image("unsized", disk_format="ploop")
image("demanding", min_disk=50)
image("uploading", upload=False)
image("community", id="c0c0c0c0-0000-4000-8000-000000000001", visibility="community")
for _ in range(3):
    image("twin")


# Neutron.
def network(name, cidr, owner=project, subnet={}, **fields):
    made = create(NEUTRON, "network", name=name, project_id=owner, **fields)
    return made, cidr and create(NEUTRON, "subnet", name=name, network_id=made, project_id=owner, cidr=cidr, ip_version=4, **subnet)


def route(name, subnet, **fields):
    router = create(NEUTRON, "router", name=name, project_id=project, **fields)
    call("PUT", f"{NEUTRON}/routers/{router}/add_router_interface", json={"subnet_id": subnet})


flat = {"provider:network_type": "flat"}
public, _ = network("public", "203.0.113.0/24", other, **flat, **{"provider:physical_network": "public", "router:external": True})
network("campus", "198.51.100.0/24", other, shared=True, **flat, **{"provider:physical_network": "campus"})
outside = {"external_gateway_info": {"network_id": public}}
route("edge", network("nodes", "10.10.0.0/24")[1], **outside)
route("static-edge", network("static", "10.11.0.0/24", subnet={"enable_dhcp": False})[1], **outside)
route("inner", network("inner", "10.12.0.0/24")[1])
network("island", "10.13.0.0/24", port_security_enabled=False)
network("bare", None)


def group(name, *rules, owner=project):
    made = create(NEUTRON, "security_group", name=name, project_id=owner)
    for protocol, low, high, source in rules:
        source = {"remote_group_id": made} if source == "self" else source
        create(NEUTRON, "security_group_rule", security_group_id=made, project_id=owner, direction="ingress",
               protocol=protocol, port_range_min=low, port_range_max=high, **source)


nodes, elsewhere = {"remote_ip_prefix": "10.10.0.0/24"}, {"remote_ip_prefix": "192.168.0.0/24"}
listed = create(NEUTRON, "address_group", name="private", project_id=project, addresses=["10.0.0.0/8"])
common = [("tcp", port, port, nodes) for port in (6443, 9099, 10250)] + [("tcp", 2379, 2381, nodes)]
group("classic", *common, ("udp", 8472, 8472, elsewhere))
group("missing-half", ("6", 9345, 9345, "self"), ("17", 1, 65535, {"remote_address_group_id": listed}))
group("cluster", (None, None, None, "self"))
group("foreign", (None, None, None, {}), owner=other)

for kind, binary, host, seen in (("DHCP agent", "dhcp", "network1", now), ("L3 agent", "l3", "network1", long_ago),
                                 ("Open vSwitch agent", "openvswitch", "compute1", now)):
    insert("neutron", "agents", id=str(uuid.uuid4()), agent_type=kind, binary=f"neutron-{binary}-agent", topic="N/A", host=host,
           admin_state_up=1, created_at=long_ago, started_at=long_ago, heartbeat_timestamp=seen, configurations="{}", load=0)
call("PUT", f"{NEUTRON}/quotas/{project}", json={"quota": {"port": 15, "floatingip": 5}})
