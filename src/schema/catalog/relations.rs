//! What must be restored when a view, an index, a sequence or a column is recreated.

use std::collections::HashMap;

use super::links::grouped;
use crate::pg::xact::role::RIGHT_TO_SET_ROLE;
use crate::pg::{Oid, record, spi};

record! {
    pub struct Relation {
        id: Oid,
        kind: char,
        is_temporary: bool,
        is_unlogged: bool,
        is_populated: bool,
        /// Quoted, as are all names here.
        owner: String,
        access_method: Option<String>,
        /// As they go between the brackets of WITH.
        options: Option<String>,
        /// `None` for the database's default.
        tablespace: Option<String>,
        /// Given if a new relation would go to another one unless it is told.
        needed_tablespace: Option<String>,
        /// The roles whose privileges on a new relation must be revoked before the grants are made.
        unwanted: Vec<String>,
        comment: Option<String>,
    }

    pub struct Attribute {
        relation: Oid,
        number: i16,
        name: String,
        is_not_null: bool,
        statistics_target: Option<i32>,
        /// `None` if it is the type's own.
        storage: Option<String>,
        compression: Option<String>,
        options: Option<String>,
        comment: Option<String>,
    }

    pub struct Grant {
        relation: Oid,
        /// 0 for the whole relation.
        column: i16,
        privileges: Vec<String>,
        grantee: String,
        is_grantable: bool,
        /// `None` for the owner.
        grantor: Option<String>,
        can_act_as_grantor: bool,
    }
}

/// An identity's sequence gets the default privileges of its owner, and a view those of its maker.
const RELATIONS: &str = "
    SELECT c.oid AS id, relkind AS kind, relpersistence = 't' AS is_temporary, relpersistence = 'u' AS is_unlogged,
        relispopulated AS is_populated, relowner::regrole::text AS owner,
        (SELECT quote_ident(amname) FROM pg_am WHERE oid = relam) AS access_method,
        (SELECT string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ')
         FROM (VALUES ('', c.reloptions),
                      ('toast.', (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))) list (prefix, options),
             pg_options_to_table(options)) AS options,
        CASE WHEN reltablespace <> 0 THEN quote_ident(spcname) END AS tablespace,
        CASE WHEN reltablespace <> 0 OR current_setting('default_tablespace') <> ''
            THEN quote_ident(spcname) END AS needed_tablespace,
        ARRAY(SELECT CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END FROM (
                  SELECT unnest(ARRAY[grantee, relowner]) FROM pg_default_acl, aclexplode(defaclacl)
                  WHERE defaclnamespace IN (0, relnamespace) AND CASE relkind
                      WHEN 'S' THEN (defaclobjtype, defaclrole) = ('S', relowner)
                      ELSE (defaclobjtype, pg_get_userbyid(defaclrole)) = ('r', current_user) END
                  UNION SELECT relowner WHERE relacl IS NOT NULL) roles (role)
              ORDER BY 1) AS unwanted,
        description AS comment
    FROM unnest($1) wanted JOIN pg_class c ON c.oid = wanted
    JOIN pg_database ON datname = current_database()
    JOIN pg_tablespace t ON t.oid = coalesce(nullif(reltablespace, 0), dattablespace)
    LEFT JOIN pg_description ON (objoid, classoid, objsubid) = (c.oid, c.tableoid, 0)";

const ATTRIBUTES: &str = "
    SELECT attrelid AS relation, attnum AS number, quote_ident(attname) AS name,
        attnotnull AS is_not_null, nullif(attstattarget, -1) AS statistics_target,
        CASE nullif(attstorage, typstorage) WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'
            WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END AS storage,
        CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END AS compression,
        (SELECT string_agg(format('%I = %L', option_name, option_value), ', ')
         FROM pg_options_to_table(attoptions) WHERE option_name ~ '^n_distinct') AS options,
        description AS comment
    FROM unnest($1) wanted JOIN pg_attribute ON attrelid = wanted AND attnum > 0
    JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_description ON (objoid, classoid, objsubid) = (attrelid, 'pg_class'::regclass, attnum)
    ORDER BY attnum";

/// In the order in which they were granted. ALL also suits an older server, which has fewer privileges.
const GRANTS: &str = "
    SELECT c.oid AS relation, attnum AS column, CASE WHEN count(*) = (SELECT count(*) FROM aclexplode(acldefault('r', relowner)))
            THEN '{ALL}' ELSE array_agg(privilege_type ORDER BY e.ordinality) END AS privileges,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee, is_grantable,
        nullif(grantor, relowner)::regrole::text AS grantor,
        grantor = relowner OR pg_has_role(session_user, grantor, $2) AS can_act_as_grantor
    FROM unnest($1) wanted JOIN pg_class c ON c.oid = wanted, LATERAL (
            SELECT 0, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's'::\"char\" ELSE 'r' END, relowner))
            UNION ALL SELECT attnum, attacl FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped
        ) list (attnum, acl),
        unnest(acl) WITH ORDINALITY entry (item, place), aclexplode(ARRAY[item]) WITH ORDINALITY e
    GROUP BY c.oid, relowner, attnum, place, is_grantable, e.grantor, e.grantee
    ORDER BY attnum, place, is_grantable";

/// A relation, with its columns and grants.
#[derive(PartialEq)]
pub struct Details {
    pub relation: Relation,
    pub attributes: Vec<Attribute>,
    pub grants: Vec<Grant>,
}

impl Details {
    pub fn read(relations: &[Oid]) -> HashMap<Oid, Self> {
        if relations.is_empty() {
            return HashMap::new();
        }
        let attributes = spi::select_for::<Attribute>(ATTRIBUTES, relations).into_iter();
        let mut attributes = grouped(attributes.map(|it| (it.relation, it)));
        let grants = spi::select::<Grant>(GRANTS, &[relations.into(), RIGHT_TO_SET_ROLE.into()]);
        let mut grants = grouped(grants.into_iter().map(|it| (it.relation, it)));
        let details = |relation: Relation| {
            let attributes = attributes.remove(&relation.id).unwrap_or_default();
            let grants = grants.remove(&relation.id).unwrap_or_default();
            (relation.id, Self { relation, attributes, grants })
        };
        spi::select_for(RELATIONS, relations).into_iter().map(details).collect()
    }
}

/// The indexes and TOAST tables of some relations, which have locks and vacuums of their own.
pub fn storage_of(relations: &[Oid]) -> Vec<Oid> {
    let query = "
        SELECT indexrelid FROM unnest($1) wanted JOIN pg_index ON indrelid = wanted
        UNION ALL SELECT reltoastrelid FROM unnest($1) wanted JOIN pg_class ON oid = wanted WHERE reltoastrelid <> 0
        ORDER BY 1";
    spi::select_for(query, relations)
}
