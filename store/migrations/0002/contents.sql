ALTER TABLE contents RENAME id TO ref;
ALTER TABLE contents ADD traceparent text;

CREATE TABLE tenants_with_removed_keys (name text NOT NULL);

CREATE INDEX tenants_with_removed_keys_by_name ON tenants_with_removed_keys (name);

ALTER TABLE templates
    ALTER subject DROP NOT NULL,
    ALTER size DROP NOT NULL,
    ADD tenant text NOT NULL DEFAULT '*',
    ADD kind text NOT NULL DEFAULT 'template',
    ADD other_files jsonb,
    ADD samples jsonb NOT NULL DEFAULT '{}',
    ADD brand jsonb,
    ADD is_withdrawn boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT templates_name_version_key,
    ADD UNIQUE (tenant, kind, name, version),
    DROP CONSTRAINT template_has_a_body,
    ADD CONSTRAINT template_has_a_subject_and_a_body CHECK (
        kind <> 'template' OR is_withdrawn OR num_nonnulls(subject, coalesce(text, html)) = 2
    );

CREATE INDEX templates_that_are_parts ON templates (tenant, id) WHERE kind <> 'template';
