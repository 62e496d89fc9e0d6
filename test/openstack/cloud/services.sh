# Starts the APIs of Keystone, Neutron, Nova, Glance and Cinder on SQLite, fills
# them with seed.py, and then opens port 9999 to say so.
set -eu
cd /cloud
echo "127.0.0.1 localhost openstack.test $(cat /proc/sys/kernel/hostname)" >/etc/hosts
host=http://openstack.test

configure() {
	cat - >"$1.conf" <<-END
		[DEFAULT]
		transport_url = fake://
		auth_strategy = keystone
		state_path = /cloud
		use_stderr = true
		$2
		[database]
		connection = sqlite:////cloud/$1.db
		[oslo_concurrency]
		lock_path = /cloud
		[keystone_authtoken]
		www_authenticate_uri = $host:5000
		auth_url = $host:5000
		interface = public
		auth_type = password
		username = admin
		password = admin-password
		project_name = admin
		user_domain_name = Default
		project_domain_name = Default
		${3:-}
	END
}

# Pages of two, so that every list is paged; and a day before silence means death.
configure keystone '' '[identity]
password_hash_rounds = 4'
configure neutron 'core_plugin = ml2
service_plugins = router
api_paste_config = /etc/neutron/api-paste.ini
api_workers = 1
rpc_workers = 0
rpc_state_report_workers = 0
pagination_max_limit = 2
agent_down_time = 86400
router_auto_schedule = false
dhcp_agent_notification = false
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false' '[ml2]
type_drivers = flat,vxlan
tenant_network_types = vxlan
extension_drivers = port_security
[ml2_type_vxlan]
vni_ranges = 1:50
[oslo_policy]
policy_dirs = /cloud/none'
configure nova 'enabled_apis = osapi_compute
osapi_compute_workers = 1
service_down_time = 86400' '[api]
max_limit = 2
[wsgi]
api_paste_config = /etc/nova/api-paste.ini
[api_database]
connection = sqlite:////cloud/nova-api.db
[oslo_policy]
policy_dirs = /cloud/none'
configure glance 'workers = 0
limit_param_default = 2' '[paste_deploy]
flavor = keystone
config_file = /etc/glance/glance-api-paste.ini
[glance_store]
filesystem_store_datadir = /cloud/images'
configure cinder 'osapi_volume_workers = 1
api_paste_config = /etc/cinder/api-paste.ini'
cp keystone.conf /etc/keystone/keystone.conf
# Otherwise a service that reads on one connection locks out its own writes.
python3 -c 'import sqlite3
for name in "keystone", "neutron", "nova", "nova-api", "glance", "cinder":
    sqlite3.connect(name + ".db").execute("PRAGMA journal_mode=WAL")'

keystone() {
	keystone-manage db_sync
	keystone-manage fernet_setup --keystone-user root --keystone-group root
	keystone-manage bootstrap --bootstrap-password admin-password --bootstrap-region-id RegionOne \
		--bootstrap-public-url $host:5000/v3
	exec keystone-wsgi-public --port 5000
}

neutron() {
	# Neutron's migrations do not run on SQLite, but its models do.
	python3 -c 'import sqlalchemy; from neutron.db.migration.models import head
head.get_metadata().create_all(sqlalchemy.create_engine("sqlite:////cloud/neutron.db"))'
	exec neutron-server --config-file neutron.conf
}

nova() {
	manage="nova-manage --config-file nova.conf"
	$manage api_db sync
	$manage cell_v2 map_cell0 --database_connection sqlite:////cloud/nova-cell0.db
	$manage cell_v2 create_cell --name cell1
	$manage db sync
	exec nova-api --config-file nova.conf
}

glance() {
	glance-manage --config-file glance.conf db_sync
	exec glance-api --config-file glance.conf
}

cinder() {
	cinder-manage --config-file cinder.conf db sync
	exec cinder-api --config-file cinder.conf
}

for service in keystone neutron nova glance cinder; do
	$service >$service.log 2>&1 &
done
python3 seed.py || { tail -n 20 ./*.log; exit 1; }
exec python3 -m http.server 9999
