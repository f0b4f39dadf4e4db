require "active_record"
require "yaml"

# FLAGS
tasks = ActiveRecord::Tasks::DatabaseTasks
development = { "adapter" => "postgresql", "username" => "app", "database" => "development" }
test = development.merge("database" => "test").merge(YAML.load_file("database.yml")["test"])

tasks.create(development)
ActiveRecord::Schema.define do
  if ARGV == ["bare"]
    execute File.read("db/snowflake_id.sql")
    execute "SELECT snowflake_configure(1)"
  else
    enable_extension "snowflake_id"
  end
  create_table :orders, id: :bigint, default: -> { "snowflake_next_id()" }
end
tasks.structure_dump(development, "structure.sql")

tasks.create(test)
tasks.structure_load(test, "structure.sql")
ActiveRecord::Base.establish_connection(test)
Class.new(ActiveRecord::Base) { self.table_name = "orders" }.create!
