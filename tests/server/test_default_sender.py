from sendonce.operations.templates.files import read_upload
from sendonce.operations.templates.versions import push_upload
from tests.server.conftest import TESTER, refusal
from tests.template_folders import write

WITHOUT_SENDER = {"from": None, "subject": None, "text": None, "template": "hello"}


def test_a_tokens_domains_bind_the_default_sender(db, server, make_token, tenant, stored, tmp_path):
    def push(files):
        push_upload(db, read_upload([write(tmp_path, files)]), TESTER, tenant)

    with server.client(make_token(tenant, sender_domains=["xn--bcher-kva.example"])) as api:
        unknown = api.submit("a", WITHOUT_SENDER)
        assert refusal(unknown) == (422, "invalid_field", "email.template")
        assert '"hello" is unknown' in unknown.json()["detail"]
        push({"hello/subject.txt": "Hi", "hello/body.txt": "Hi"})
        assert refusal(api.submit("a", WITHOUT_SENDER)) == (422, "invalid_field", "email.from")

        push({"brand.json": '{"From": " Shop <mail@Bücher.example>"}'})
        assert api.submit("a", WITHOUT_SENDER).json()["created"]
        push({"brand.json": '{"from": "mail@other.example"}'})
        assert api.submit("a", WITHOUT_SENDER).json()["created"] is False
        assert refusal(api.submit("b", WITHOUT_SENDER)) == (403, "sender_not_allowed", "email.from")
        bounces = api.submit("c", {"from": "a@bücher.example", "envelope_from": "b@other.example"})
        assert refusal(bounces) == (403, "sender_not_allowed", "email.envelope_from")
    assert stored() == 1
