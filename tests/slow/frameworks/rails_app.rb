require "active_record"
require "active_record/fixtures"
require "fileutils"

def use(database)
  ActiveRecord::Base.establish_connection(adapter: "postgresql", database: database)
  ActiveRecord::Base.connection
end

def schema
  ActiveRecord::SchemaDumper.dump(ActiveRecord::Base.connection, StringIO.new).string
end

# MODEL
ActiveRecord::Migration.verbose = false

connection = use("postgres")
migrations = ActiveRecord::MigrationContext.new("migrate", ActiveRecord::SchemaMigration)
migrations.migrate
# The other table keeps its default.
migrations.rollback
first = Order.create!(item: "one")
raise "the ID is no text" unless first.as_json["id"] == first.id.to_s
rows = [[first.id, first.item]] + Order.insert_all((0...2000).map { |n| { item: n.to_s } }, returning: %w[id item]).rows
raise "the lookup failed" unless Order.find(rows[77][0]).item == rows[77][1]
connection.reset_pk_sequence!("orders")
dumped = schema

# The test database, from schema.rb as Rails 7.1 writes it, and with fixtures.
use("test").create_schema("snowflake_internal")
eval(dumped)
raise "the schema has drifted:\n#{dumped}\n#{schema}" unless schema == dumped
FileUtils.mkdir_p("fixtures")
File.write("fixtures/orders.yml", "one:\n  item: fixed\n")
ActiveRecord::FixtureSet.create_fixtures("fixtures", ["orders"])
raise "no ID after the fixtures" unless Order.create!.id > 2**60

rows.each { |row| puts row.join(" ") }
