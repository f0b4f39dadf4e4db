//! What is in the way of a widening, and cannot be recreated as it is.

use super::obstacles::RECREATE;
use crate::pg::nodes::tree::Kind;
use crate::pg::{Oid, catalog, qualified_name as name, record, role, spi, types};
use crate::schema::catalog::{Dependency, Model, Part, PartKind, View, describe_view};
use crate::schema::finding::{Finding, OBSTACLE};

record! {
    struct ViewRights {
        can_act_as_owner: bool,
        is_of_other_session: bool,
        has_type_privileges: bool,
        can_be_created: bool,
        can_be_refreshed: bool,
    }
}

const MARKS: &str = "
    SELECT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = ($1, $2) AND deptype IN ('e', 'x')) AS is_of_extension,
        EXISTS (SELECT FROM pg_seclabel WHERE (classoid, objoid) = ($1, $2)) AS has_security_label";

const VIEW_RIGHTS: &str = "
    SELECT pg_has_role(relowner, $3) AS can_act_as_owner,
        pg_is_other_temp_schema(relnamespace) AS is_of_other_session,
        typacl IS NOT NULL AS has_type_privileges,
        has_schema_privilege(relnamespace, 'CREATE')
            AND (has_schema_privilege(relowner, relnamespace, 'CREATE') OR current_setting('is_superuser') = 'on')
            AS can_be_created,
        relkind <> 'm' OR NOT relispopulated OR NOT EXISTS (
            SELECT FROM pg_class source
            WHERE source.oid = ANY ($2) AND source.oid <> c.oid AND (NOT source.relispopulated
                OR source.relkind <> 'S' AND NOT has_any_column_privilege(c.relowner, source.oid, 'SELECT'))
        ) AS can_be_refreshed
    FROM pg_class c JOIN pg_type t ON t.oid = reltype WHERE c.oid = $1";

const HOLDS_DOMAIN: &str = "
    WITH RECURSIVE part (type) AS (
        SELECT unnest($1)
        UNION
        SELECT inner_type FROM part JOIN pg_type t ON t.oid = type, LATERAL (
            SELECT typelem
            UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)
        ) parts (inner_type)
    )
    SELECT EXISTS (SELECT FROM part JOIN pg_type ON oid = type WHERE typtype = 'd')";

pub fn all(model: &Model) -> Vec<Finding> {
    let mut found: Vec<_> = model.unsupported.iter().map(|it| unsupported(model, it)).collect();
    let mut add = |object: &str, problem: Option<&str>| {
        found.extend(problem.map(|problem| OBSTACLE.that(object, problem, RECREATE)));
    };
    for attachment in &model.attachments {
        let part = &attachment.part;
        add(&part.object(), of_object((part.catalog, part.id), attachment.owner, &[part]));
    }
    for view in &model.views {
        let (object, owner) = (describe_view(view.id), catalog::owner_of(view.id));
        let kinds = [PartKind::Query, PartKind::Default, PartKind::Index];
        let parts =
            Vec::from_iter(model.parts.of(view.id).iter().filter(|it| kinds.contains(&it.kind)));
        let owner = owner.unwrap_or_default();
        add(&object, of_object((catalog::RELATIONS, view.id), owner, &parts));
        add(&object, of_view(model, view));
    }
    found
}

fn unsupported(model: &Model, dependency: &Dependency) -> Finding {
    let is_view = matches!(catalog::kind_of(dependency.used), Some('v' | 'm'));
    let used = if is_view { name(dependency.used) } else { dependency.column().label() };
    let part = model.parts.dependent(dependency);
    let object = part.map_or_else(|| dependency.object(), Part::object);
    OBSTACLE.of(&object, format!("{used} is used by {object}"), RECREATE)
}

/// Why the caller cannot recreate an object, with those of its parts that are parsed again.
pub fn of_object((catalog, id): (Oid, Oid), owner: Oid, parts: &[&Part]) -> Option<&'static str> {
    let (is_of_extension, has_label): (bool, bool) = spi::one(MARKS, &[catalog.into(), id.into()])?;
    if !role::has_rights_of(owner) {
        Some("must be recreated, but belongs to another role")
    } else if is_of_extension {
        Some("belongs to an extension")
    } else if has_label {
        Some("has a security label")
    } else if owner != role::current() && has_domain_literal(parts) {
        Some("has a literal that would run its owner's domain constraint with your rights")
    } else {
        None
    }
}

/// Parsing a literal runs the constraints of any domain within its type.
pub fn has_domain_literal(parts: &[&Part]) -> bool {
    let mut literals = Vec::new();
    for tree in parts.iter().flat_map(|part| part.trees()) {
        tree.walk(&mut |node| {
            if matches!(node.kind, Kind::Constant(_)) && !types::is_built_in(node.sql_type.oid) {
                literals.push(node.sql_type.oid);
            }
        });
    }
    spi::select_for::<bool>(HOLDS_DOMAIN, &literals) == [true]
}

fn of_view(model: &Model, view: &View) -> Option<&'static str> {
    let arguments = [view.id.into(), (&view.sources).into(), role::RIGHT_TO_SET_ROLE.into()];
    let rights: ViewRights = spi::one(VIEW_RIGHTS, &arguments)?;
    let can_grant = model.details.get(&view.id)?.grants.iter().all(|it| it.can_act_as_grantor);
    let problems = [
        (view.depth.is_none(), "depends on a view that reads itself"),
        (!rights.can_act_as_owner, "must be given back to a role that you cannot act as"),
        (rights.is_of_other_session, "belongs to another session"),
        (rights.has_type_privileges, "has a row type with privileges of its own"),
        (!rights.can_be_created, "is in a schema where you or its owner may not create it"),
        (!can_grant, "has a grant from a role that you cannot act as"),
        (!rights.can_be_refreshed, "cannot be refreshed, since its owner cannot read its sources"),
    ];
    problems.into_iter().find_map(|(applies, problem)| applies.then_some(problem))
}
